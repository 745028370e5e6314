"""Each pass makes a program faster, and leaves its results as they are, to rounding."""
