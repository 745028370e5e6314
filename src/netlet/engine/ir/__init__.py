"""The intermediate representation: a program of kernels, made of expressions and indices."""
