"""Loads machine code and calls it. It needs neither PyTorch nor the compiler."""
