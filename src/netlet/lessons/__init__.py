"""The classic first experiments, done correctly. Each is a script in `scripts`, to read, copy and change."""

import ast
from importlib.resources import files

NAMES = (
    "gradient-descent",
    "backprop",
    "linear",
    "house-prices",
    "happiness",
    "cross-entropy",
    "moons",
    "titanic",
    "bikes",
    "sentiment",
    "fashion",
    "mnist-mlp",
    "mnist-cnn",
    "otto",
)


def module_name(name: str) -> str:
    return name.replace("-", "_")


def source(name: str) -> str:
    return (files(__name__) / "scripts" / f"{module_name(name)}.py").read_text("utf-8")


def headline(name: str) -> str:
    """The first line of a lesson's docstring, read without importing PyTorch."""
    return str(ast.get_docstring(ast.parse(source(name)))).splitlines()[0]
