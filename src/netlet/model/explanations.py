"""Which words drove a text model's predictions."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from netlet.batches import Batch
from netlet.columns.cells import parse_cells
from netlet.encoders.characters import joined
from netlet.encoders.ngrams import find_grams
from netlet.engine.bags import Bags
from netlet.errors import NetletError
from netlet.model.member import Member, RunOptions
from netlet.model.model import Model
from netlet.model.phrases import Pieces, Weighed, shared_phrases, strongest

_BLOCK_ROWS = 2_000
_MOST_ROWS, _MOST_CHARACTERS = 4_000, 400_000  # in which to look for telling words
# A table's network levels off where a text is clear, so its gradient is averaged along the way from an empty text
# (Sundararajan et al., 2017).
_FADINGS = {"text": [0.0], "head": [0.0], "stacked": [1 / 8, 3 / 8, 5 / 8, 7 / 8]}
_MOST_PRODUCTS = 1 << 20  # that are held at once
_MEMBERS: WeakKeyDictionary[Model, list[Member]] = WeakKeyDictionary()  # which keep their compiled code


def explain(model: Model, X: pl.DataFrame) -> list[dict[str, Pieces]]:
    explainer, result = WordWeights(model), []
    for start in range(0, len(X), _BLOCK_ROWS):
        result += _by_row(explainer.weigh(X[np.arange(start, min(start + _BLOCK_ROWS, len(X)))], 1)[0][1])
    return result


def telling_words(model: Model, X: pl.DataFrame | None, count: int) -> dict[Any, Pieces]:
    """For each output, the phrases that move the predictions for `X` most, with their mean weights."""
    explainer = WordWeights(model)
    if X is None:
        raise NetletError("Give telling_words some texts to look in: a saved model holds none.")
    X = X[np.random.default_rng(0).permutation(len(X))[:_MOST_ROWS]]
    sizes = np.cumsum(np.sum([each.str.len_chars().to_numpy() for each in explainer.texts(X).values()], axis=0))
    X = X[np.arange(min(int(np.searchsorted(sizes, _MOST_CHARACTERS)) + 1, len(X)))]
    table = pl.concat(shared_phrases(*each) for each in explainer.weigh(X, model.task.outputs))
    parts = table.filter(pl.col("weight") > model.task.least_telling_weight).partition_by("output", as_dict=True)
    return {
        label: strongest(parts[place,], count) if (place,) in parts else []
        for place, label in enumerate(model.task.labels)
    }


class WordWeights:
    """An n-gram's weight is the gradient for its presence. Where the network is linear, that is its exact share."""

    def __init__(self, model: Model) -> None:
        self.model, self.encoders = model, model.preprocessor.of_kind("text")
        if not self.encoders:
            raise NetletError("Only a model with a text column has words to show. For a table, see contributions.")
        self.options, self.fadings = RunOptions(engine="native"), _FADINGS[model.members[0].config["type"]]
        members = [
            Member(
                {"type": "text gradient", "network": member.config},
                ["aim", "fading", *member.inputs],
                {f"network.{name}": values for name, values in member.weights.items()},
            )
            for member in model.members
        ]
        self.members = _MEMBERS.setdefault(model, members)

    def texts(self, X: pl.DataFrame) -> dict[str, pl.Series]:
        return parse_cells(X, [spec for spec in self.model.preprocessor.specs if spec.kind == "text"]).values

    def weigh(self, X: pl.DataFrame, most: int) -> list[tuple[np.ndarray, dict[str, list[Weighed]]]]:
        """For the task's first explanations: each row's explained output, and by column the weights of its tokens."""
        batch, texts = self.model.preprocessor.transform(X)[0], self.texts(X)
        explained = self.model.task.explanations(self.model.outputs(batch, self.options))[:most]
        return [(chosen, self._columns(texts, batch, chosen)) for chosen in explained]

    def pieces(self, X: pl.DataFrame, batch: Batch, chosen: np.ndarray) -> list[dict[str, Pieces]]:
        """For each row of `X`, whose `batch` is at hand: its texts, weighed for its `chosen` output."""
        return _by_row(self._columns(self.texts(X), batch, chosen))

    def _columns(self, texts: dict[str, pl.Series], batch: Batch, chosen: np.ndarray) -> dict[str, list[Weighed]]:
        gradients = self._gradients(batch, chosen)
        return {each.column: self._tokens(each, texts[each.column], batch, gradients) for each in self.encoders}

    def _tokens(self, encoder: Any, texts: pl.Series, batch: Batch, gradients: dict[str, np.ndarray]) -> list[Weighed]:
        """An input has no gradient if the blend left its networks out."""
        bags = batch[encoder.input_name]
        entries = gradients.get(encoder.input_name, np.zeros(len(bags.indices)))
        rows = _by_token(texts, encoder.vocabulary, bags, entries)
        if not encoder.pretrained or encoder.embedding_name not in gradients:
            return rows
        name = encoder.embedding_name
        centre = next(own for each in self.members for given, own in _readers(each) if given == name)
        shares = encoder.piece_weights([tokens for tokens, _ in rows], gradients[name], centre)
        return [(tokens, weights + own[:-1]) for (tokens, weights), own in zip(rows, shares, strict=True)]

    def _gradients(self, batch: Batch, chosen: np.ndarray) -> dict[str, np.ndarray]:
        """By input: the weight of each entry of a text's bags, or the gradient for an embedding."""
        model, outputs = self.model, self.model.task.outputs
        aims, idle = [], np.zeros((len(chosen), outputs))
        for fading in self.fadings:
            each = (self._run(member, batch, idle, fading)[:, :outputs] for member in self.members)
            unscaled = model.scaler.unscaled(sum(map(np.multiply, each, model.weights), model.offset))
            aims.append(model.task.explained_gradient(unscaled, chosen) * model.scaler.unit / len(self.fadings))
        totals: dict[str, np.ndarray] = {}
        for member, weight in zip(self.members, model.weights, strict=True):
            found = [self._run(member, batch, aim * weight, at) for aim, at in zip(aims, self.fadings, strict=True)]
            rest = np.sum(found, 0)[:, outputs:]
            for name, values in _readers(member):
                own, rest = np.split(rest, [values.shape[-1]], axis=1)
                own = _by_entry(batch[name], values, own) if isinstance(batch[name], Bags) else own
                totals[name] = totals.get(name, 0) + own
        return totals

    def _run(self, member: Member, batch: Batch, aim: np.ndarray, fading: float) -> np.ndarray:
        given = {"aim": aim.astype(np.float32), "fading": np.full((len(aim), 1), fading, np.float32)}
        return member.outputs({**batch, **given}, self.options)


def _readers(member: Member) -> Iterator[tuple[str, np.ndarray]]:
    """In the order of their gradients: each input of n-grams with its table, and each embedding with its centre."""
    config = member.config["network"]
    readers = config.get("readers", [config])
    for place, (reader, name) in enumerate(zip(readers, member.inputs[-len(readers) :], strict=True)):
        if key := {"text": "table", "head": "centre"}.get(reader["type"]):
            yield name, member.weights[f"network.readers.{place}.{key}" if "readers" in config else f"network.{key}"]


def _by_entry(bags: Bags, table: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    rows, step = np.repeat(np.arange(len(bags)), np.diff(bags.offsets)), _MOST_PRODUCTS // table.shape[1]
    spans = (slice(start, start + step) for start in range(0, len(rows) + 1, step))
    return np.concatenate([np.einsum("ew,ew->e", table[bags.indices[span]], gradient[rows[span]]) for span in spans])


def _by_token(texts: pl.Series, vocabulary: np.ndarray, bags: Bags, weights: np.ndarray) -> list[Weighed]:
    """Share each n-gram's weight among the places where it stands, and then among the tokens there."""
    whole = joined(texts.to_list())
    grams = find_grams(whole, traced=True)
    lasts, covered, is_token = grams.places[:, 0], grams.places[:, 1], grams.places[:, 2]
    rows = np.arange(len(texts))
    owners = np.repeat(rows, np.diff(grams.offsets))
    known = np.repeat(rows, np.diff(bags.offsets)) << 32 | vocabulary[bags.indices]
    distinct, places = np.unique(np.concatenate([known, owners << 32 | grams.buckets]), return_inverse=True)
    found = places[len(known) :]
    shares = np.bincount(places[: len(known)], weights, len(distinct))[found] / np.bincount(found)[found]

    ends = lasts[is_token == 1] + 1
    edges = np.searchsorted(owners[is_token == 1], np.arange(len(texts) + 1))
    tokens = np.searchsorted(ends, lasts, side="right")
    covered = np.minimum(covered, tokens - edges[owners] + 1)
    totals = np.zeros(len(ends))
    for back in range(3):
        reaches = covered > back
        totals += np.bincount(tokens[reaches] - back, shares[reaches] / covered[reaches], len(ends))

    result, start = [], 0
    for first, last in pairwise(edges):
        stop = whole.index("\0", start)
        cuts = [start, *ends[first:last].tolist(), stop]
        result.append(([whole[left:right] for left, right in pairwise(cuts)], totals[first:last]))
        start = stop + 1
    return result


def _by_row(columns: dict[str, list[Weighed]]) -> list[dict[str, Pieces]]:
    pieces = [[_with_spaces(*each) for each in rows] for rows in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*pieces, strict=True)]


def _with_spaces(tokens: list[str], weights: np.ndarray) -> Pieces:
    pieces = []
    for token, weight in zip(tokens, [*weights.tolist(), 0.0], strict=True):
        bare = token.lstrip()
        pieces += [(token.removesuffix(bare), 0.0), (bare, weight)]
    return [piece for piece in pieces if piece[0]]
