"""What a lesson's script is handed: its options, its data, and a place for its figures and pictures."""

import inspect
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, SupportsFloat

from netlet.data.destinations import LESSON_PAGE, check_output, table_with
from netlet.data.downloads import DATA_SETS, fetch
from netlet.report.page import Block, Code, Figures, Page, Section
from netlet.system import replacing
from netlet.wording import metric_name, metric_value

if TYPE_CHECKING:
    from netlet.training.fitting import History


@dataclass
class Lesson:
    name: str
    engine: str = "auto"
    data: Path | None = None
    out: Path = Path()
    force: bool = False  # whether to replace files of another sort
    metrics: dict[str, float] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    credits: list[str] = field(default_factory=list)
    written: list[Path] = field(default_factory=list)
    engine_used: str | None = None
    seconds: float = 0.0

    def files(self, data_set: str) -> list[Path]:
        """The files of a public data set, from the `data` folder or else downloaded on first use."""
        if (credit := f"Data: {DATA_SETS[data_set].credit}") not in self.credits:
            self.credits.append(credit)
        return fetch(data_set, self.data)

    def record(self, history: "History | None" = None, /, **metrics: SupportsFloat) -> None:
        """Keep figures to print. Plain names such as `accuracy` and `rmse` are for rows that training never saw."""
        self.metrics |= {name: float(value) for name, value in metrics.items()}
        if history is not None and self.engine_used != "torch":
            self.engine_used = history.engine

    def show(self, *blocks: Block) -> None:
        self.blocks += blocks

    def check_table(self, name: str, columns: Sequence[str]) -> None:
        """Stop before training if writing this table later would destroy another file."""
        check_output(self.out / name, table_with(columns), force=self.force)

    def write(self, name: str, text: str) -> None:
        with replacing(self.out / name) as scratch:
            scratch.write_text(text, "utf-8")
        self.written.append(self.out / name)


def teach(
    run: Callable[[Lesson], None],
    *,
    engine: str = "auto",
    data: str | Path | None = None,
    out: str | Path = ".",
    force: bool = False,
) -> Lesson:
    """Run a lesson's script, and write its page into the folder `out`, named after the script."""
    script = Path(inspect.getfile(run))
    lesson = Lesson(script.stem.replace("_", "-"), engine, Path(data) if data else None, Path(out), force)
    lesson.out.mkdir(parents=True, exist_ok=True)
    check_output(lesson.out / f"{lesson.name}.html", LESSON_PAGE, force=force)
    started = time.perf_counter()
    run(lesson)
    lesson.seconds = time.perf_counter() - started

    title, *paragraphs = (run.__globals__["__doc__"] or lesson.name).strip().split("\n\n")
    figures = [(metric_name(name), metric_value(name, value), "") for name, value in lesson.metrics.items()]
    sections = [Section("", [Figures("", figures, wide=True), *lesson.blocks])]
    if script.is_file():  # code typed into a notebook has no file
        sections.append(Section("The script", [Code("", script.read_text("utf-8"), wide=True)]))
    page = Page(f"netlet lesson {lesson.name}", title.rstrip("."), paragraphs, sections, lesson.credits)
    lesson.write(f"{lesson.name}.html", page.html())
    return lesson
