"""The types of network that a model's members can have. This file imports no PyTorch."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

Config = dict[str, Any]
"""A network's "type", and the arguments of that type's class, as JSON values."""


@dataclass(frozen=True)
class NetworkType:
    home: str
    # With 0 it is compiled by the fit that makes it, and then predicts without PyTorch.
    rows_to_repay_compiling: int = 0


NETWORKS = {
    "table": NetworkType("netlet.nets.table:TableNetwork"),
    "linear": NetworkType("netlet.nets.linear:LinearTable"),
    "trees": NetworkType("netlet.nets.trees:ObliviousTrees"),
    "log link": NetworkType("netlet.nets.link:LogLink"),
    "trend": NetworkType("netlet.nets.trend:TrendNetwork"),
    "text": NetworkType("netlet.nets.text:TextNetwork"),
    "head": NetworkType("netlet.nets.head:Head"),
    "stacked": NetworkType("netlet.nets.text:StackedNetwork"),
    "text gradient": NetworkType("netlet.nets.text:TextGradient"),
    "forecast": NetworkType("netlet.nets.forecast:ForecastNetwork"),
    "pictures": NetworkType("netlet.nets.pictures:PictureNetwork", 4_000),
}


def build_network(config: Config) -> Any:
    arguments = dict(config)
    return resolve_name(NETWORKS[arguments.pop("type")].home)(**arguments)


@cache
def source_digest() -> str:
    """Changes with the networks' code, and so tells when their compiled code is stale."""
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()
