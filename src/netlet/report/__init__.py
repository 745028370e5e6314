"""Facts to one HTML page."""
