"""How each primitive operation becomes kernels. Importing a file enters its rules in `registry.RULES`."""

from . import (  # noqa: F401
    elementwise,
    embeddings,
    lookups,
    pooling,
    products,
    randomness,
    recurrences,
    reductions,
    sampling,
    shapes,
    solving,
    sorting,
)
