"""What a page is made of, as plain data, and its rendering to one HTML file that needs no network."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from netlet.wording import cell

_NUMBER = re.compile(r"[-+\d.,e%–]*")


@dataclass
class Block:
    """A card on the page. The macro in `blocks.html` that has the class's name draws it."""

    title: str
    caption: str = field(default="", kw_only=True)
    wide: bool = field(default=False, kw_only=True)


@dataclass
class Chart(Block):
    """A Plotly figure as JSON. Build it with `charts`, which keeps labels from being read as markup."""

    traces: list[dict[str, Any]]
    layout: dict[str, Any]
    narrow: bool = False  # three to a row


@dataclass
class Picker(Chart):
    """A chart whose traces the reader picks from a list."""

    label: str = ""
    choices: Sequence[tuple[str, list[dict[str, Any]]]] = ()


@dataclass
class Table(Block):
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    @property
    def numeric(self) -> list[bool]:
        """Which columns hold numbers, and so are set flush right."""
        columns = ([cell(row[i]) for row in self.rows] for i in range(len(self.header)))
        return [i > 0 and any(cells) and all(map(_NUMBER.fullmatch, cells)) for i, cells in enumerate(columns)]


@dataclass
class Gallery(Block):
    pictures: Sequence[tuple[str, str]]  # a data address and a label
    size: str = ""  # "small" or "large"


@dataclass
class Passages(Block):
    passages: Sequence[tuple[str, Sequence[tuple[str, float]]]]  # a label, and pieces of text weighted from -1 to 1


@dataclass
class Figures(Block):
    figures: Sequence[tuple[str, str, str]]  # name, value and a remark


@dataclass
class Slider(Block):
    label: str  # which the position completes
    stops: Sequence[tuple[str, Sequence[tuple[str, str, str]], str]]  # a position, its figures, and a line of advice
    start: int


@dataclass
class Ranking(Block):
    entries: Sequence[tuple[str, float, str, bool]]  # name, length from 0 to 1, value, and whether to stress it


@dataclass
class Notices(Block):
    notices: Sequence[tuple[str, str, bool]]  # heading, message, and whether it is grave


@dataclass
class Code(Block):
    code: str


@dataclass
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass
class Page:
    label: str
    title: str
    introduction: Sequence[str]
    sections: Sequence[Section]
    notes: Sequence[str] = ()

    def html(self) -> str:
        sections = [section for section in self.sections if section.blocks]
        has_charts = any(isinstance(block, Chart) for section in sections for block in section.blocks)
        plotly = (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8") if has_charts else ""
        has_sliders = any(isinstance(block, Slider) for section in sections for block in section.blocks)
        template = _templates().get_template("page.html")
        return template.render(page=self, sections=sections, plotly=plotly, has_sliders=has_sliders)


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("netlet.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(cell=cell, kind=lambda block: type(block).__name__.lower())
    return environment
