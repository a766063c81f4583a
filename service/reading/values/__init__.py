"""Step 3 of reading: decides whether each column's text means numbers, dates or levels.

Start with `conventions`, which explains how an ambiguous cell such as 1,250 or 03/04/2024 is
resolved. `numbers`, `dates` and `texts` parse the cells. `distinct` reduces each column to its
distinct texts, `column_types` chooses its type from those, and `summaries` describes the result.
`strays` describes the cells that fit no type, and `misfits` finds the rows that they give away.
`batching` speeds up files that have many short columns.
"""
