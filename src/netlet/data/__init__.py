"""Files to frames and arrays, and back."""
