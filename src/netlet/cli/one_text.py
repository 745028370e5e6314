"""`netlet predict MODEL --text "..."`."""

from netlet.cli.console import note, print_json, say
from netlet.columns.frames import as_series
from netlet.errors import NetletError
from netlet.findings import as_dicts, quoted
from netlet.model.explanations import explain
from netlet.model.member import RunOptions
from netlet.model.model import Model
from netlet.model.phrases import driving_phrases

_PHRASES = 5


def answer(model: Model, text: str, options: RunOptions, as_json: bool) -> None:
    if (column := model.preprocessor.text_column) is None:
        used = model.preprocessor.used_columns
        needs = f"the column{'s' * (len(used) > 1)} {quoted(used)}" if used else "pictures"
        raise NetletError(
            f"--text is for a model of one text column, and this one reads {needs}. Give it DATA instead."
        )
    X = as_series([text], column).to_frame()
    (predicted, findings), phrases = model.predict(X, options), driving_phrases(explain(model, X)[0][column], _PHRASES)
    for finding in findings:
        note(f"Note: {finding.message}")
    if as_json:
        row = model.task.frame(predicted).row(0, named=True)
        row = {name: value if isinstance(value, int | float) else str(value) for name, value in row.items()}
        words = [{"text": phrase, "weight": weight} for phrase, weight in phrases]
        print_json({**row, "words": words, "findings": as_dicts(findings)})
        return
    for number, line in enumerate(model.task.describe(predicted)):
        say(line, bold=not number)
    for heading, sign in zip(model.task.directions, (1, -1), strict=True):
        if shown := [f"{phrase} ({weight:+.3g})" for phrase, weight in phrases if weight * sign > 0]:
            say(f"{heading}: {', '.join(shown)}")
