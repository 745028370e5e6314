"""Predicting any number of tags for each row. A target is (rows, tags) of 0 and 1."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from netlet.columns.categories import MISSING, UNSEEN, canonical
from netlet.data.stored import Table
from netlet.errors import NetletError
from netlet.findings import Finding, counted
from netlet.onnx_graph import Graph, Node
from netlet.tasks import tag_checks, tag_metrics
from netlet.tasks.base import Leak, Measure, Suspects, Task, mean_of
from netlet.tasks.binary_cross_entropy import BinaryCrossEntropy
from netlet.tasks.cross_entropy import chance_per_log_odds
from netlet.tasks.evidence import Evidence, Prediction
from netlet.tasks.labels import find_labels, label_weights, labels_from_json, labels_to_json, read_labels
from netlet.tasks.tag_forms import Form, is_matrix, plain_form, read_lists, read_matrix
from netlet.tasks.targets import shape_of, target_names
from netlet.terms import term
from netlet.wording import points

MOST_TAGS = 2_000
FEWEST_DESCRIBED = 5
MOST_EXPLAINED = 3  # of a row's tags


@dataclass(frozen=True)
class Tagging(Task):
    name = "multilabel"
    loss = BinaryCrossEntropy()
    main_metric = "micro_f1"
    flag_limit = 0.85
    directions = ("For the likeliest tag", "Against it")
    least_telling_weight = 0.0
    instead_of_cost = "If missing a tag costs N false ones, give it where its probability is above 1 / (1 + N)."
    classes: np.ndarray  # the tags as they were given
    form: Form
    threshold: float | None = None  # until it is calibrated, each set of predictions gets the one that suits it

    @cached_property
    def labels(self) -> list[Any]:
        return self.classes.tolist()

    @classmethod
    def recognise(cls, y: Any) -> str | None:
        return plain_form(y)

    @classmethod
    def fit(cls, y: Any, beside: Table | None, types: Mapping[str, str]) -> tuple[Self, np.ndarray, np.ndarray]:
        names = target_names(y, 1)
        if _has_columns(y):
            target, filled, form = read_matrix(y)
            tags = np.array(names, object) if hasattr(y, "columns") else np.arange(target.shape[1])
            return cls(names, _few_enough(tags), form), target, filled
        lists, places, form = read_lists(y)
        tags, codes = read_labels(_flattened(lists))
        target, filled = _marked(lists, codes, len(_few_enough(tags)))
        return cls(names, tags, form), target[:, :-1][places], filled[places]

    def encode(self, y: Any, beside: Table | None) -> tuple[np.ndarray, np.ndarray]:
        """With one more column, which counts the tags that training never saw."""
        if not _has_columns(y):
            lists, places, _ = read_lists(y, self.form, set(map(canonical, self.labels)))
            target, filled = _marked(lists, find_labels(_flattened(lists), self.labels), self.outputs)
            return target[places], filled[places]
        flags, filled, _ = read_matrix(y)
        if flags.shape[1] != self.outputs:
            raise NetletError(f"The model has {self.outputs:,} tags, but the target has {flags.shape[1]:,} columns.")
        names, tags = target_names(y, self.outputs), list(map(str, self.labels))
        flags = flags[:, list(map(names.index, tags))] if set(names) == set(tags) else flags
        return np.pad(flags, [(0, 0), (0, 1)]), filled

    def comparable(self, y: Any) -> Any:
        target, filled = self.encode(y, None)
        return (target > 0) | ~filled[:, None]

    def settled(self, target: np.ndarray, extrapolates: bool) -> Self:
        if (target == target[0]).all():
            raise NetletError("Every row has the same tags, so there is nothing to learn.")
        if self.outputs < 2:
            advice = term("give True or False for each row", "use --task classification")
            raise NetletError(f"{self.names[0]!r} has only one tag. To predict yes or no, {advice}.")
        return self

    def emphasis(self, class_weight: Any, target: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
        """The product of a row's tags' weights. Balanced, the mean of their rarities; having none counts as a tag."""
        if class_weight != "balanced":
            weights = np.broadcast_to(label_weights(class_weight, self.labels), target.shape)
            return np.prod(weights, axis=1, where=target > 0)
        rows, tags = np.nonzero(np.column_stack([target, ~target.any(1)]))
        sizes = np.bincount(tags, None if weight is None else weight[rows])
        return np.bincount(rows, 1 / np.where(sizes > 0, sizes, 1)[tags]) / np.bincount(rows)

    def strata(self, target: np.ndarray, units: np.ndarray) -> np.ndarray:
        """A unit stands for its rarest tag."""
        rarity, (rows, tags) = np.argsort(np.argsort(target.sum(0), kind="stable")), np.nonzero(target)
        strata = np.full(units.max() + 1, len(rarity))
        np.minimum.at(strata, units[rows], rarity[tags])
        return strata

    def disagree(self, first: np.ndarray, second: np.ndarray, target: np.ndarray) -> bool:
        shares = target.mean(0)
        return bool(np.count_nonzero(first != second) > 0.25 * len(first) * 2 * shares @ (1 - shares))

    def measures(self, truth: np.ndarray, predicted: np.ndarray, shares: np.ndarray) -> Iterator[Measure]:
        yield from tag_metrics.of_choices(truth, self.chosen(predicted), shares)
        yield from tag_metrics.of_rankings(truth, predicted, shares)
        yield Measure("log_loss", *mean_of(self.loss.of_predictions(truth, predicted) / self.outputs, shares))

    def findings(self, target: np.ndarray, scored: np.ndarray) -> list[Finding]:
        untagged = [] if self.form.empty or self.form.kind == "matrix" else tag_checks.untagged(target, self.names)
        return untagged + tag_checks.doubtful_tags(target, self.classes, self.names)

    def evaluation(
        self, truth: np.ndarray, prediction: Prediction, weight: Any
    ) -> tuple[dict[str, float], list[Finding]]:
        count = int(np.count_nonzero(truth[:, -1]))
        message = f"Found tags that training never saw in {counted(count, 'row')}, and counted them as missed."
        return {}, [Finding("unseen_label", self.names, message)] if count else []

    def explained(self, target: np.ndarray) -> Callable[[np.ndarray], float]:
        return tag_checks.explained(self.loss.dense(target, tag_checks.MOST_CHECKED, commonest=True))

    def joint_leaks(self, target: np.ndarray, suspects: Suspects) -> Iterator[Leak]:
        return tag_checks.leaked_tags(target, self.labels, suspects, self.flag_limit)

    def calibrated(self, evidence: Evidence) -> Self:
        return replace(self, threshold=tag_metrics.best_threshold(evidence.prediction.values))

    def chosen(self, predicted: np.ndarray) -> np.ndarray:
        return predicted > (tag_metrics.best_threshold(predicted) if self.threshold is None else self.threshold)

    def answers(self, predicted: np.ndarray) -> Any:
        return self.form.answers(self.chosen(predicted), self.labels)

    def frame(self, prediction: Prediction) -> pl.DataFrame:
        def columns(prefix: str, values: np.ndarray) -> list[pl.Series]:
            return [pl.Series(f"{prefix}_{tag}", each) for tag, each in zip(self.labels, values.T, strict=True)]

        chosen = self.chosen(prediction.values)
        flags = columns("prediction", chosen.astype(np.int8)) if self.form.kind == "matrix" else []
        return pl.DataFrame([*flags, self.form.texts(chosen, self.labels), *columns("p", prediction.values)])

    def describe(self, prediction: Prediction) -> list[str]:
        predicted, count = prediction.values[0], int(self.chosen(prediction.values[:1]).sum())
        likeliest = np.argsort(-predicted, kind="stable")[: max(count, FEWEST_DESCRIBED)]
        given = ", ".join(str(self.labels[place]) for place in likeliest[:count])
        return [given or "(no tag)", ", ".join(f"{self.labels[place]} {predicted[place]:.1%}" for place in likeliest)]

    def explanations(self, outputs: np.ndarray) -> list[np.ndarray]:
        return list(np.argsort(-outputs, axis=1, kind="stable").T[:MOST_EXPLAINED])

    def explained_gradient(self, outputs: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return (chosen[:, None] == np.arange(self.outputs)).astype(float)

    def given(self, predicted: np.ndarray) -> np.ndarray:
        return self.chosen(predicted)

    def reasons_heading(self, output: int, given: bool) -> str:
        return f"{self.labels[output]}{'' if given else ' (not given)'}: "

    def change(self, amount: float) -> str:
        return points(amount)

    def slope(self, before: float, after: float) -> float:
        return chance_per_log_odds(before, after)

    def quantity(self, label: str) -> str:
        return f"log odds of {label}"

    def export(self, graph: Graph, outputs: Node, batch: dict[str, Node]) -> dict[str, Any]:
        chances = outputs.apply("Sigmoid")
        graph.output("prediction", chances > self.threshold, bool, [self.outputs])
        graph.output("probabilities", chances, float, [self.outputs])
        tags = [tag if isinstance(tag, int | float) else str(tag) for tag in self.labels]
        return {"classes": tags, "threshold": self.threshold}

    def state(self) -> dict[str, Any]:
        tags = labels_to_json(self.classes)
        return {"names": self.names, "classes": tags, "form": asdict(self.form), "threshold": self.threshold}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        return cls(state["names"], labels_from_json(state["classes"]), Form(**state["form"]), state["threshold"])


def _has_columns(y: Any) -> bool:
    """One for each tag. Lists that happen to be of one length have none."""
    return is_matrix(y) if isinstance(y, list) else shape_of(y)[1:] > (1,)


def _few_enough(tags: np.ndarray) -> np.ndarray:
    if len(tags) > MOST_TAGS:
        raise NetletError(f"There are {len(tags):,} tags, and netlet takes at most {MOST_TAGS:,}. Keep the commonest.")
    return tags


def _flattened(lists: list) -> np.ndarray:
    return np.fromiter((tag for tags in lists for tag in tags or ()), object)


def _marked(lists: list, codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """From the `codes` of all the lists' tags: each list's line of the target, and whether it is not missing."""
    rows = np.repeat(np.arange(len(lists)), [len(tags or ()) for tags in lists])
    target = np.zeros((len(lists), count + 1), np.uint8)
    target[rows[codes > MISSING], codes[codes > MISSING]] = 1
    target[:, -1] = np.bincount(rows[codes == UNSEEN], minlength=len(lists)).clip(max=255)
    return target, np.array([tags is not None for tags in lists], bool)
