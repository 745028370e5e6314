"""The steps of a fit: read the rows, split, cross-validate, diagnose, and put the model together."""
