"""A text's embedding: the mean of its tokens in the middle layer, for wording, and in the last, for meaning."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from netlet.encoders.base import Encoded
from netlet.encoders.pretrained.backbone import Backbone, batch_rows, usable
from netlet.encoders.pretrained.base import EmbeddingEncoder
from netlet.encoders.texts import TextEncoder
from netlet.engine.bags import Bags
from netlet.parallel.workers import Progress, unwatched
from netlet.system import import_extra

MOST_TOKENS = 128  # the n-grams read on from there
_MOST_CHARACTERS = 16 * MOST_TOKENS


@dataclass(frozen=True)
class EmbeddedText(EmbeddingEncoder, TextEncoder):
    @classmethod
    def extend(cls, plain: TextEncoder, backbone: Backbone, thorough: bool) -> Self:
        return cls(plain.column, plain.vocabulary, backbone=backbone)

    @property
    def inputs(self) -> list[str]:
        return [self.input_name, self.embedding_name]

    def transform(self, values: pl.Series, progress: Progress = unwatched) -> Encoded:
        """Words that training never saw are no news to the encoder, so they give no finding."""
        places: dict[str, int] = {"": 0}
        rows = [places.setdefault(text[:_MOST_CHARACTERS].strip(), len(places)) for text in values]
        sums = {row: shares.sum(0) for row, shares in self._shares(list(places), progress)}
        embeddings = np.array([sums[row] for row in range(len(places))])
        embeddings[0] = 0
        return Encoded(inputs=TextEncoder.transform(self, values).inputs | {self.embedding_name: embeddings[rows]})

    def signal(self, values: Bags, rows: np.ndarray) -> np.ndarray:
        """Unknown words do not make a text useless."""
        return np.zeros(len(rows))

    def piece_weights(self, texts: list[list[str]], gradients: np.ndarray, centre: np.ndarray) -> list[np.ndarray]:
        """For texts in pieces: how far each piece moves its text's embedding from `centre`, along its gradient."""
        weights, whole = [np.zeros(len(each)) for each in texts], ["".join(each)[:_MOST_CHARACTERS] for each in texts]
        for row, shares in self._shares(whole, unwatched):
            moves, ends = (shares - centre / len(shares)) @ gradients[row], np.cumsum(list(map(len, texts[row])))
            for (start, end), move in zip(self._tokenizer.encode(whole[row]).offsets, moves, strict=False):
                # A token may reach over several pieces, and a special token has none.
                pieces = np.searchsorted(ends, np.arange(start, end), "right")
                np.add.at(weights[row], pieces, move / max(len(pieces), 1))
        return weights

    def _shares(self, texts: list[str], progress: Progress) -> Iterator[tuple[int, np.ndarray]]:
        """Each text's place, and (tokens, width) numbers that sum to its embedding. Batches are by length."""
        with usable(self.pretrained):
            tokens = [self._tokenizer.encode(text).ids or [0] for text in texts]
        order = sorted(range(len(texts)), key=lambda row: -len(tokens[row]))
        work, done = np.cumsum([len(tokens[row]) for row in order]), 0
        while done < len(order):
            rows = order[done : done + batch_rows(len(tokens[order[done]]))]
            for row, shares in zip(rows, self._run([torch.tensor(tokens[row]) for row in rows]), strict=True):
                yield row, shares[: len(tokens[row])]
            done += len(rows)
            progress(work[done - 1] / work[-1])

    @torch.no_grad()
    def _run(self, texts: list[Tensor]) -> np.ndarray:
        padded = pad_sequence(texts, batch_first=True, padding_value=self.backbone.config.get("pad_token_id") or 0)
        mask = pad_sequence(list(map(torch.ones_like, texts)), batch_first=True)
        with usable(self.pretrained):
            layers = self.backbone.network(padded, attention_mask=mask, output_hidden_states=True).hidden_states
        parts = [layer * mask[:, :, None] for layer in (layers[len(layers) // 2], layers[-1])]
        return torch.cat([each / each.sum(1, keepdim=True).norm(dim=2, keepdim=True) for each in parts], 2).numpy()

    @cached_property
    def _tokenizer(self) -> Any:
        text = self.backbone.input_file.tobytes().decode()
        tokenizer = import_extra("tokenizers", "pretrained").Tokenizer.from_str(text)
        tokenizer.no_padding()
        # Some networks number their positions from 2.
        tokenizer.enable_truncation(min(MOST_TOKENS, self.backbone.config.get("max_position_embeddings", 512) - 2))
        return tokenizer
