"""Step 2: where the table stands among the records."""
