"""Step 1 of reading: from bytes, in any supported format, to records of text cells.

Read `records` first, for the structure that this step produces, and then `delimited`, which parses
CSV and its relatives. `unpacking` turns gzip, xlsx and Parquet into delimited text, so that one
parser serves every format. For the last two it runs `converter` as a child process.
"""
