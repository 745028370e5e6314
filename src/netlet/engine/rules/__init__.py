"""How each primitive operation becomes kernels. Importing a file enters its rules in `registry.RULES`."""

from . import elementwise, embeddings, lookups, pooling, products, randomness, recurrences, reductions, shapes  # noqa: F401
