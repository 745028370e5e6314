"""One script for each lesson."""
