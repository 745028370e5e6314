"""Runs a step once in PyTorch, and records its operations."""
