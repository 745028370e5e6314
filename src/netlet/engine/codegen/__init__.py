"""Writes a scheduled program as LLVM text."""
