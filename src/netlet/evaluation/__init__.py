"""Splits, scores and checks, for any task."""
