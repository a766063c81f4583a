"""Output for people to read: charts, the HTML report and CSV downloads.

`drawing` sets the style and renders a chart. `charts` draws a model's evaluation curves, and
`monitoring` a deployment's drift. `page` fills in the report's template, and `spreadsheet` writes
CSV that is safe to open.
"""
