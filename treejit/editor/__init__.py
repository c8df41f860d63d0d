"""The tree editor that `explore` opens in a notebook.

    widget         the anywidget, with `editor.js` and `editor.css`: it only passes requests and views along
    session        answers each request, and needs no browser
    history        the versions of the tree, for undo and redo
    steps          an edit as a call to one of the model's methods, and as Python
    drafts         a split that is being shaped
    panels         the views: plain dicts of finished text and SVG
    scores         how well a tree predicts the hold-out rows

Every edit is a call to a public method of the model, and `.code` prints those same calls. The browser gets sums and
pictures, and never rows.
"""
