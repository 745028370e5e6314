"""`netlet predict MODEL --text "..."`."""

from typing import Any

from netlet.cli.console import note, print_json, say
from netlet.errors import NetletError
from netlet.features.phrases import driving_phrases
from netlet.findings import quoted

_PHRASES = 5
_CLASSES = 5


def answer(model: Any, text: str, as_json: bool) -> None:
    if (column := model.text_column()) is None:
        used = model.fitted_.recipe.used_columns
        needs = f"the column{'s' * (len(used) > 1)} {quoted(used)}" if used else "pictures"
        raise NetletError(
            f"--text is for a model of one text column, and this one reads {needs}. Give it DATA instead."
        )
    frame, findings = model.predict_frame([text])
    row, phrases = frame.row(0, named=True), driving_phrases(model.explain([text])[0][column], _PHRASES)
    for finding in findings:
        note(f"Note: {finding['message']}")
    if as_json:
        row = {name: value if isinstance(value, int | float) else str(value) for name, value in row.items()}
        words = [{"text": phrase, "weight": weight} for phrase, weight in phrases]
        print_json({**row, "words": words, "findings": findings})
        return
    if model.task_ == "classification":
        say(str(row.pop("prediction")), bold=True)
        likeliest = sorted(row.items(), key=lambda chance: -chance[1])[:_CLASSES]
        say(", ".join(f"{name.removeprefix('p_')} {chance:.1%}" for name, chance in likeliest))
        headings = ("For", "Against")
    else:
        values = list(row.values())
        for index, name in enumerate(model.target_names_):
            prediction, lower, upper = values[3 * index : 3 * index + 3]
            say(f"{name}: {prediction:,.5g} (90% interval {lower:,.5g} to {upper:,.5g})", bold=True)
        headings = ("Raised by", "Lowered by")
    for heading, sign in zip(headings, (1, -1), strict=True):
        if shown := [f"{phrase} ({weight:+.3g})" for phrase, weight in phrases if weight * sign > 0]:
            say(f"{heading}: {', '.join(shown)}")
