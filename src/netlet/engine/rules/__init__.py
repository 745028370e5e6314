"""How each primitive operation becomes kernels. Importing a file enters its rules in `RULES`."""

from netlet.engine.rules import elementwise, embeddings, lookups, products, randomness, reductions, shapes, windows
from netlet.engine.rules.registry import RULES, Call, Ragged

__all__ = [
    "RULES",
    "Call",
    "Ragged",
    "elementwise",
    "embeddings",
    "lookups",
    "products",
    "randomness",
    "reductions",
    "shapes",
    "windows",
]
