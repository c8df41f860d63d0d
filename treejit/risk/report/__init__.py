"""A scorecard's validation report: one HTML page, with no script and nothing to fetch.

sections       what the page says, in its order
findings       the points that a validator should look at first
markup         tables and figures as HTML; all text is escaped here
charts         the curves and bars, as SVG
page           the page round them, with `report.css`
"""
