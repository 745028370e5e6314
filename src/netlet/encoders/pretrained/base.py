"""What the encoders with a pretrained network share."""

from abc import abstractmethod
from dataclasses import dataclass, field, fields
from typing import Any, Self

from netlet.encoders.base import Encoded, Encoder
from netlet.encoders.pretrained.backbone import Backbone
from netlet.parallel.workers import Progress, unwatched


@dataclass(frozen=True)
class EmbeddingEncoder(Encoder):
    """Gives the input of the column's plain encoder, and beside it a float32 embedding, which is 0 for a blank.

    The network is frozen and never sees the target, so it may run once for all folds.
    """

    needs_torch = True
    backbone: Backbone = field(kw_only=True)

    @classmethod
    @abstractmethod
    def extend(cls, plain: Any, backbone: Backbone, thorough: bool) -> Self:
        """From the column's fitted encoder. A `thorough` one may take longer to be more exact."""

    @abstractmethod
    def transform(self, values: Any, progress: Progress = unwatched) -> Encoded: ...

    @property
    def stored_as(self) -> str:
        return f"embedded {self.kind}"

    @property
    def pretrained(self) -> str:
        return self.backbone.name

    @property
    def embedding_name(self) -> str:
        return f"embedding: {self.column}"

    def state(self) -> dict[str, Any]:
        return _fields(self) | {"backbone": _fields(self.backbone)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        return super().restore(state | {"backbone": Backbone(**state["backbone"])})


def _fields(values: Any) -> dict[str, Any]:
    """Unlike `asdict`, it copies no weights."""
    return {each.name: getattr(values, each.name) for each in fields(values)}
