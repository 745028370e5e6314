"""A whole model as one plain module."""

from collections.abc import Sequence

from torch import Tensor, nn

from netlet.engine.bags import Input


class Ensemble(nn.Module):
    """A weighted sum of its members' outputs: calibrated logits, or targets that `in_own_units` turns into numbers."""

    weights: Tensor  # (members, outputs)
    offset: Tensor  # (outputs,)
    unit: Tensor  # float64, since a target can be large and yet vary little
    origin: Tensor
    limits: Tensor  # (2, outputs)

    def __init__(self, members: Sequence[nn.Module], arguments: Sequence[Sequence[int]], **buffers: Tensor) -> None:
        """`arguments` says which of the inputs each member takes."""
        super().__init__()
        self.members, self.arguments = nn.ModuleList(members), arguments
        for name, values in buffers.items():
            self.register_buffer(name, values)

    def forward(self, *inputs: Input) -> Tensor:
        total = self.offset
        for index, (member, places) in enumerate(zip(self.members, self.arguments, strict=True)):
            total = total + self.weights[index] * member(*(inputs[place] for place in places))
        return total

    def in_own_units(self, outputs: Tensor) -> Tensor:
        return (outputs.double() * self.unit + self.origin).clamp(self.limits[0], self.limits[1])
