"""Compiles one call of any function of tensors, for `netlet.compile`. The tracer and the runtime are those of `fit`."""
