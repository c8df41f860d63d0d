"""A fitted tree as SVG and HTML.

    scene          what there is to show: the tree, the figures of given data, and one row's path
    leaves         the extreme leaves, the range below a node, and the list of segments
    outline        which nodes get a card, and where each card goes
    cards          one card, with `distributions` inside it; `wording` and `colours` serve both
    drawing        the whole SVG, with its legend
    page           the HTML round it and the files, with `picture.css` and `picture.js`

Every card is drawn here, with plain SVG attributes, so the picture needs neither the style sheet, which adds the dark
theme, nor the script, which only moves finished cards.
"""
