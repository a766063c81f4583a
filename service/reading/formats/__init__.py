"""Step 1: from bytes, in any format, to records of text cells."""
