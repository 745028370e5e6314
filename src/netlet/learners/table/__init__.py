"""Learning from numbers, categories and dates."""
