"""Step 3: what each column's text means: numbers, dates or levels."""
