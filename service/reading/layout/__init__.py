"""Step 2 of reading: finds where the table starts and ends among a file's records.

`header` skips any title and finds the column names. `footer` recognises notes and totals below the
last row.
"""
