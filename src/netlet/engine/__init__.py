"""Compiles a traced training step to a native loop. Knows nothing of tables."""
