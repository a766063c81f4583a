"""From the bytes of a file to a typed table. It knows nothing of learning."""
