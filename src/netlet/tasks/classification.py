"""Predicting one of several classes. A target is each row's place among the classes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from netlet.columns.categories import MISSING
from netlet.data.stored import Table
from netlet.errors import NetletError
from netlet.findings import Finding, counted, listed
from netlet.onnx_graph import Graph, Node
from netlet.tasks.base import Leak, Measure, Suspects, Task, mean_of, share_explained
from netlet.tasks.class_checks import rare_classes, similar_classes, telling_flags
from netlet.tasks.cross_entropy import CrossEntropy, chance_of_truth, chance_per_log_odds, softmax
from netlet.tasks.evidence import Prediction
from netlet.tasks.labels import find_labels, label_weights, labels_from_json, labels_to_json, read_labels
from netlet.tasks.one_sided import one_sided_leaks
from netlet.tasks.stakes import alarm_counts, alarm_measures, label_costs, watched_classes
from netlet.tasks.targets import target_names
from netlet.terms import term
from netlet.wording import points

MOST_CLASSES = 2_000
MOST_DESCRIBED = 5


@dataclass(frozen=True)
class Classification(Task):
    name = "classification"
    loss = CrossEntropy()
    main_metric = "accuracy"
    flag_limit = 0.85  # a flag that nearly names the class is suspect sooner than a measurement is
    directions = ("For", "Against")
    least_telling_weight = 0.0
    classes: np.ndarray  # the labels as they were given
    costs: np.ndarray | None = None
    watched: Sequence[int] = ()

    @cached_property
    def labels(self) -> list[Any]:
        return self.classes.tolist()

    @classmethod
    def fit(cls, y: Any, beside: Table | None, types: Mapping[str, str]) -> tuple[Self, np.ndarray, np.ndarray]:
        (labels, codes), (name,) = read_labels(y), target_names(y, 1)
        if labels.dtype.kind == "f" and len(labels) > max(len(codes) / 2, 2) and (labels != labels.round()).any():
            raise NetletError(f"Unknown label type: {name!r} is continuous. {_for_amounts()}")
        if len(labels) and type(labels[0]).__name__ == "Interval":  # which scikit-learn cannot score
            raise NetletError(f"{name!r} holds intervals. Make labels of them with .astype(str), or with labels=False.")
        if len(labels) > MOST_CLASSES:
            raise NetletError(
                f"{name!r} has {len(labels):,} different values, and netlet takes at most {MOST_CLASSES:,} classes. "
                + _for_amounts()
            )
        return cls([name], labels), codes.astype(np.int64), codes != MISSING

    def encode(self, y: Any, beside: Table | None) -> tuple[np.ndarray, np.ndarray]:
        """A label that training never saw is class -1."""
        places = find_labels(y, self.labels)
        return np.maximum(places, -1).astype(np.int64), places != MISSING

    def settled(self, target: np.ndarray, extrapolates: bool) -> Self:
        if target.min() == target.max():
            raise NetletError(f"{self.names[0]!r} has only one class, and a classifier needs at least two.")
        return self

    def emphasis(self, class_weight: Any, target: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
        if class_weight == "balanced":
            sizes = np.bincount(target, weight, self.outputs)
            return 1 / np.where(sizes > 0, sizes, 1)[target]
        return label_weights(class_weight, self.labels)[target]

    def with_stakes(self, cost: Mapping[Any, float] | None, target: np.ndarray, weight: np.ndarray | None) -> Self:
        costs = label_costs(cost or {}, self.labels)
        return replace(self, costs=costs if cost else None, watched=watched_classes(target, weight, costs))

    def scorable(self, target: np.ndarray, copies: np.ndarray) -> np.ndarray:
        """A class with one row is always trained on."""
        repeated = copies.max() + 1 < len(copies)
        cases = np.unique(copies * self.outputs + target) % self.outputs if repeated else target
        if not (scorable := np.bincount(cases)[target] > 1).any():
            raise NetletError(
                "Every class has just 1 sample, so there is nothing to learn. Is the target an identifier? "
                + _for_amounts()
            )
        return scorable

    def strata(self, target: np.ndarray, units: np.ndarray) -> np.ndarray:
        """A unit of several classes stands for its rarest."""
        rarity = np.argsort(np.argsort(np.bincount(target), kind="stable"))
        strata = np.full(units.max() + 1, len(rarity))
        np.minimum.at(strata, units, rarity[target])
        return strata

    def disagree(self, first: np.ndarray, second: np.ndarray, target: np.ndarray) -> bool:
        return bool(np.mean(first != second) > 0.25 * (1 - np.square(np.bincount(target + 1) / len(target)).sum()))

    def measures(self, truth: np.ndarray, predicted: np.ndarray, shares: np.ndarray) -> Iterator[Measure]:
        decided = self.decided(predicted)
        right = decided == truth
        accuracy, influence = mean_of(right, shares)
        yield Measure("accuracy", round(accuracy, 14), influence, "share")

        present, classes = np.unique(truth, return_inverse=True)
        sizes = np.bincount(classes, shares)
        within = shares / sizes[classes]
        recall = np.bincount(classes, shares * right) / sizes
        yield Measure(
            "balanced_accuracy", float(recall.mean()), within * (right - recall[classes]) / len(sizes), "share"
        )

        yield Measure("log_loss", *mean_of(self.loss.of_predictions(truth, predicted), shares))
        squares = np.einsum("nc,nc->n", predicted, predicted) - 2 * chance_of_truth(truth, predicted) + 1
        yield Measure("brier", *mean_of(squares / 2 if self.outputs == 2 else squares, shares))

        if self.outputs == 2 and present.tolist() == [0, 1]:
            # DeLong et al. (1988): each row's share of the other class that it is ranked correctly against.
            ranks = np.unique(predicted[:, 1], return_inverse=True)[1]
            tied = [np.bincount(ranks, within * (classes == side)) for side in (0, 1)]
            negatives_below, positives_below = (mass.cumsum() - mass / 2 for mass in tied)
            placed = np.where(classes == 1, negatives_below[ranks], 1 - positives_below[ranks])
            area = min(float(within @ placed / 2), 1.0)
            yield Measure("auc", area, within * (placed - area), "share", chance=0.5)
        if self._alarming:
            yield from alarm_measures(truth, predicted, decided, self._alarming, shares)
        if self.costs is not None:  # missing a label that training never saw costs 1
            yield Measure("mean_cost", *mean_of(np.append(self.costs, 1.0)[truth] * ~right, shares))

    def counts(self, truth: np.ndarray, predicted: np.ndarray) -> dict[str, int]:
        return alarm_counts(truth, self.decided(predicted), self._alarming) if self._alarming else {}

    @property
    def _alarming(self) -> list[int]:
        """The classes that recall and precision are of. Of two that are on a par, the second is the positive one."""
        return list(self.watched) or ([1] if self.outputs == 2 else [])

    def findings(self, target: np.ndarray, scored: np.ndarray) -> list[Finding]:
        return rare_classes(target, scored, self.classes, self.names) + similar_classes(self.classes, self.names)

    def evaluation(
        self, truth: np.ndarray, prediction: Prediction, weight: Any
    ) -> tuple[dict[str, float], list[Finding]]:
        count = int(np.count_nonzero(truth < 0))
        message = f"Counted {counted(count, 'row')} as wrong for having a label that training never saw."
        return {}, [Finding("unseen_label", self.names, message)] if count else []

    def explained(self, target: np.ndarray) -> Callable[[np.ndarray], float]:
        total = len(target) - np.square(np.bincount(target)).sum() / len(target)

        def explained(bins: np.ndarray) -> float:
            sizes = np.bincount(bins)
            together = np.bincount(bins * self.outputs + target, minlength=len(sizes) * self.outputs)
            squares = np.square(together).reshape(len(sizes), -1).sum(1)
            return share_explained(sizes - squares / np.maximum(sizes, 1), sizes, total)

        return explained

    def joint_leaks(self, target: np.ndarray, suspects: Suspects) -> Iterator[Leak]:
        others = {name: bins for name, bins in suspects.bins.items() if name not in suspects.leaking}
        flags, named = telling_flags(others, target)
        if len(flags) > 1 and self.explained(target)(named) >= self.flag_limit:
            yield flags, f"Taken together, {listed(flags)} give the target away."
        yield from one_sided_leaks(target, suspects, "the class")

    def decided(self, predicted: np.ndarray) -> np.ndarray:
        """Each row's class. Naming one saves its probability times its cost, so the most saved is the least lost."""
        return (predicted if self.costs is None else predicted * self.costs).argmax(1)

    def answers(self, predicted: np.ndarray) -> np.ndarray:
        return self.classes[self.decided(predicted)]

    def frame(self, prediction: Prediction) -> pl.DataFrame:
        predicted = prediction.values
        labels = pl.Series("prediction", self.labels if self.classes.dtype == object else self.classes, strict=False)
        chances = [pl.Series(f"p_{label}", values) for label, values in zip(self.classes, predicted.T, strict=True)]
        return pl.DataFrame([labels.gather(self.decided(predicted)), *chances])

    def describe(self, prediction: Prediction) -> list[str]:
        predicted = prediction.values
        likeliest = np.argsort(-predicted[0], kind="stable")[:MOST_DESCRIBED]
        chances = (f"{self.labels[place]} {predicted[0, place]:.1%}" for place in likeliest)
        return [str(self.labels[self.decided(predicted)[0]]), ", ".join(chances)]

    def explanations(self, outputs: np.ndarray) -> list[np.ndarray]:
        return [self.decided(self.activate(outputs))]

    def explained_gradient(self, outputs: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Of the log odds."""
        own = self.loss.dense(chosen, self.outputs)
        return own - softmax(np.where(own, -np.inf, outputs), 1)

    def reasons_heading(self, output: int, given: bool) -> str:
        return ""

    def change(self, amount: float) -> str:
        return points(amount)

    def slope(self, before: float, after: float) -> float:
        return chance_per_log_odds(before, after)

    def coefficients(self, table: np.ndarray) -> dict[str, np.ndarray]:
        """Of two classes only the second is given, as its log odds."""
        return {str(self.classes[1]): np.diff(table)[:, 0]} if self.outputs == 2 else super().coefficients(table)

    def quantity(self, label: str) -> str:
        return f"log odds of {label}"

    def export(self, graph: Graph, outputs: Node, batch: dict[str, Node]) -> dict[str, Any]:
        labels = self.classes if self.classes.dtype.kind in "biuf" else np.array(list(map(str, self.classes)), object)
        savings = outputs if self.costs is None else outputs + np.log(self.costs)  # as logarithms
        decided = savings.cast(np.float32).apply("ArgMax", axis=1, keepdims=0)
        graph.output("prediction", graph.apply("Gather", labels, decided), labels.dtype)
        graph.output("probabilities", outputs.apply("Softmax", axis=1), float, [self.outputs])
        return {"classes": labels.tolist(), "costs": None if self.costs is None else self.costs.tolist()}

    def state(self) -> dict[str, Any]:
        classes = labels_to_json(self.classes)
        return {"names": self.names, "classes": classes, "costs": self.costs, "watched": self.watched}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        return cls(state["names"], labels_from_json(state["classes"]), state.get("costs"), state.get("watched", ()))


def _for_amounts() -> str:
    return f"If it holds amounts, use {term('netlet.Regressor', '--task regression')}."
