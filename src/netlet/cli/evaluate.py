"""`netlet evaluate`."""

from netlet.cli.console import print_json, say
from netlet.cli.options import Data, Files, Group, Json, Machine, ModelPath, Targets, Weight, with_groups


@with_groups
def evaluate(
    model: ModelPath,
    data: Data,
    files: Files,
    machine: Machine,
    target: Targets = None,
    weight: Weight = None,
    group: Group = None,
    as_json: Json = False,
) -> None:
    """Score a model on data whose answers are known."""
    from netlet.cli import summary
    from netlet.cli.sources import read_source
    from netlet.model.matching import matched
    from netlet.model.model import Model
    from netlet.pipeline.evaluating import evaluate
    from netlet.pipeline.rows import Roles

    source, loaded = read_source(data, files, "evaluate"), Model.load(model)
    asked = "--target" if target else "the model's target"
    X, y = source.split(target or loaded.task.names, loaded.preprocessor.columns, asked)
    evaluation = evaluate(loaded, matched(X, loaded.preprocessor), y, Roles(weight, group), machine.run_options())
    if as_json:
        print_json(summary.scores_result(evaluation.scores, loaded.task, evaluation.findings))
    else:
        summary.show_scores(evaluation.scores, loaded.task)
        say(f"Scored on {evaluation.scores.rows:,} rows of {data}.")
        summary.show_findings([finding["message"] for finding in evaluation.findings])
