"""Which words drove a text model's predictions."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import torch

from netlet.columns.cells import parse_cells
from netlet.engine.bags import Bags
from netlet.features.characters import joined
from netlet.features.grams import find_grams
from netlet.features.lexicon import Lexicon
from netlet.features.phrases import Pieces, Weighed, shared_phrases, strongest
from netlet.models.fitted import Fitted
from netlet.models.texts import TextRecipe
from netlet.nets.ensemble import Ensemble
from netlet.nets.text import MixedNetwork

_BLOCK_ROWS = 2_000
_PATH_STEPS = 4
_MOST_CHARACTERS = 400_000  # in which to look for telling words


def explain(fitted: Fitted, X: Any) -> list[dict[str, Pieces]]:
    result: list[dict[str, Pieces]] = []
    for start in range(0, len(X), _BLOCK_ROWS):
        columns = _weigh(fitted, X[np.arange(start, min(start + _BLOCK_ROWS, len(X)))], 0)[1]
        pieces = [[_with_spaces(*each) for each in rows] for rows in columns.values()]
        result += [dict(zip(columns, row, strict=True)) for row in zip(*pieces, strict=True)]
    return result


def telling_words(fitted: Fitted, X: Any, count: int) -> dict[Any, Pieces]:
    """The phrases that move the predictions for `X` most, with their mean weights."""
    X = X[np.random.default_rng(0).permutation(len(X))[: 2 * _BLOCK_ROWS]]
    texts = parse_cells(X, [each for each in fitted.recipe.readings if each.kind == "text"]).texts.values()
    sizes = np.cumsum(np.sum([each.str.len_chars().to_numpy() for each in texts], axis=0))
    X = X[np.arange(min(int(np.searchsorted(sizes, _MOST_CHARACTERS)) + 1, len(X)))]
    if (classes := fitted.target.classes) is None:
        tables = [shared_phrases(*_weigh(fitted, X, index)) for index in range(fitted.target.outputs)]
        return {name: strongest(table, count) for name, table in zip(fitted.target.names, tables, strict=True)}
    parts = shared_phrases(*_weigh(fitted, X, 0)).filter(pl.col("weight") > 0).partition_by("output", as_dict=True)
    return {
        label: strongest(parts[index,], count) if (index,) in parts else []
        for index, label in enumerate(classes.tolist())
    }


def _weigh(fitted: Fitted, X: pl.DataFrame, target: int) -> tuple[np.ndarray, dict[str, list[Weighed]]]:
    """Each row's predicted class or else `target`, and by column the weights of its tokens toward that.

    An n-gram's weight is the gradient for its presence. Where the network is linear, that is its exact share.
    """
    recipe = fitted.recipe
    assert isinstance(recipe, TextRecipe)
    numbers, codes, *plain = recipe.encode(X).inputs
    bags = [
        replace(each, weights=torch.ones(len(each.indices), requires_grad=True))
        for each in plain
        if isinstance(each, Bags)
    ]
    with torch.no_grad():
        classifies, chosen = fitted.target.classes is not None, torch.full([len(X), 1], target)
        chosen = fitted.ensemble(numbers, codes, *plain).argmax(1, keepdim=True) if classifies else chosen
    with torch.enable_grad():
        aims = []
        for ensemble in _path(fitted.ensemble):
            outputs = ensemble(numbers, codes, *bags)
            if classifies:  # the log odds
                aims.append(outputs.gather(1, chosen)[:, 0] - outputs.scatter(1, chosen, -torch.inf).logsumexp(1))
            else:
                aims.append(fitted.ensemble.in_own_units(outputs)[:, target])
        slopes = torch.autograd.grad(torch.stack(aims).mean(0).sum(), [each.parts()[-1] for each in bags])
    texts = parse_cells(X, recipe.readings).texts
    return chosen.numpy()[:, 0], {
        name: _spread(texts[name], lexicon, each, weights.numpy())
        for (name, lexicon), each, weights in zip(recipe.lexicons.items(), bags, slopes, strict=True)
    }


def _path(ensemble: Ensemble) -> list[Ensemble]:
    """The models whose gradients to average (Sundararajan et al., 2017).

    A table's network levels off where a text is clear, so its slope is taken along the way from an empty text.
    """
    mixed = [member for member in ensemble.members if isinstance(member, MixedNetwork)]
    if not mixed:
        return [ensemble]
    path = []
    for share in (np.arange(_PATH_STEPS) + 0.5) / _PATH_STEPS:
        path.append(Ensemble([MixedNetwork(each.readers, each.table, share) for each in mixed], len(ensemble.offset)))
        path[-1].weights, path[-1].offset = ensemble.weights, ensemble.offset
    return path


def _spread(texts: pl.Series, lexicon: Lexicon, bags: Bags, weights: np.ndarray) -> list[Weighed]:
    """Share each n-gram's weight among the places where it stands, and then among the tokens there."""
    whole = joined(texts.to_list())
    grams = find_grams(whole, traced=True)
    lasts, covered, is_token = grams.places[:, 0], grams.places[:, 1], grams.places[:, 2]
    rows = np.arange(len(texts))
    owners = np.repeat(rows, np.diff(grams.offsets))
    known = np.repeat(rows, np.diff(bags.offsets.numpy())) << 32 | lexicon.buckets[bags.indices.numpy()]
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


def _with_spaces(tokens: list[str], weights: np.ndarray) -> Pieces:
    pieces = []
    for token, weight in zip(tokens, [*weights.tolist(), 0.0], strict=True):
        bare = token.lstrip()
        pieces += [(token.removesuffix(bare), 0.0), (bare, weight)]
    return [piece for piece in pieces if piece[0]]
