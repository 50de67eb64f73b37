"""Users' files to checked DataFrames, and back."""
