"""Training and running any PyTorch module, on the engine or in PyTorch."""
