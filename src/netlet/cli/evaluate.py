"""`netlet evaluate`."""

from netlet.cli.console import print_json, say
from netlet.cli.options import Data, Files, Json, Machine, Model, Targets, Weight, with_groups


@with_groups
def evaluate(
    model: Model,
    data: Data,
    files: Files,
    machine: Machine,
    target: Targets = None,
    weight: Weight = None,
    as_json: Json = False,
) -> None:
    """Score a model on data whose answers are known."""
    from netlet.cli import summary
    from netlet.cli.sources import read_source

    source = read_source(data, files, "evaluate")
    estimator = machine.load(model)
    X, y = source.split(target or estimator.target_names_, "--target" if target else "the model's target")
    evaluation = estimator.evaluate(X, y, weight)
    if as_json:
        print_json(summary.scores_result(evaluation.scores, evaluation.findings) | {"task": estimator.task_})
    else:
        summary.show_scores(evaluation.scores, [])
        say(f"Scored on {evaluation.scores.rows:,} rows of {data}.")
        summary.show_findings([finding["message"] for finding in evaluation.findings])
