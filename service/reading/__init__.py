"""Turns the bytes of an uploaded file into a typed table. It knows nothing of machine learning.

Reading has three steps, each in a folder: `formats` splits the bytes into records of text cells,
`layout` finds the table among those records, and `values` decides what each column holds.

Start with `options`, which says what a caller can ask for. Then read `reader`, which joins the
first two steps, and `table`, which adds the third to make a dataset. `columns` describes the
result, and `parts` holds its cells. `assembling` and `combining` make a dataset without a file.
"""
