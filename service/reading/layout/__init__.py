"""Step 2 of reading: finds where the table starts and ends among a file's records.

`header` skips any title and finds the column names. `asides` recognises notes and totals, and
`bad_rows` the rows that do not fit the header.
"""
