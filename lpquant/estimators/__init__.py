"""The public functions, and the result of each."""
