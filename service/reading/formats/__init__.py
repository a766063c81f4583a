"""Step 1 of reading: from bytes, in any supported format, to records of text cells.

Read `records` first, for the structure that this step produces, and then `delimited`, which parses
CSV and its relatives, with `rectangles` for tidy
blocks. `unpacking` takes a file out of gzip or zip, and `signatures` names its
format. `conversion` turns any format of typed values into delimited text, so that one parser
serves them all.
"""
