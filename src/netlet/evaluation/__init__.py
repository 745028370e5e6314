"""Splits, metrics, calibration and checks."""
