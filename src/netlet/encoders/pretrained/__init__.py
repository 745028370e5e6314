"""Frozen networks from `transformers`, which turn a text or a picture into an embedding."""
