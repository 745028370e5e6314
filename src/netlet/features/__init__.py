"""Columns, texts and pictures to tensors."""
