"""The steps before and after a model's networks, as PyTorch modules, so that one export takes in all the arithmetic."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from netlet.evaluation.calibration import Spread
from netlet.features.pictures import PictureForm
from netlet.features.table import DAY, LARGEST, TableLayout
from netlet.nets.ensemble import Ensemble

_ERA_DAYS = 146_097  # in 400 years, after which the calendar repeats
_LATEST = 1e14  # seconds


def _month_and_day(seconds: Tensor) -> tuple[Tensor, Tensor]:
    """Both from 0. Years run from March here, so that leap days come last (Hinnant's `civil_from_days`)."""
    day = (seconds // DAY + 719_468) % _ERA_DAYS
    year = (day - day // 1460 + day // 36_524 - day // (_ERA_DAYS - 1)) // 365
    day = day - (365 * year + year // 4 - year // 100)
    month = (5 * day + 2) // 153
    return (month + 2) % 12, day - (153 * month + 2) // 5


# The DATE_NUMBERS and DATE_CYCLES of `features.table`, which rest on NumPy's calendar. ONNX has none.
DATE_PARTS: dict[str, Callable[[Tensor], Tensor]] = {
    "days since 1970": lambda seconds: seconds.double() / DAY,
    "day of month": lambda seconds: _month_and_day(seconds)[1] + 1,
    "month": lambda seconds: _month_and_day(seconds)[0],
    "weekday": lambda seconds: (seconds // DAY + 3) % 7,
    "hour": lambda seconds: seconds % DAY // 3600,
}


class TableEncoder(nn.Module):
    """`TableLayout.encode` for a matrix of doubles, whose `columns` hold numbers, dates or categories' codes."""

    origin: Tensor
    unit: Tensor
    reach: Tensor
    blank: Tensor

    def __init__(self, layout: TableLayout, columns: list[str]) -> None:
        super().__init__()
        slots = [*layout.numbers, *layout.codes]
        dates = list(dict.fromkeys(slot.column for slot in slots if slot.part))
        self.parts = list(dict.fromkeys(slot.part for slot in slots if slot.part))
        # Every part in use is worked out for every date, and each slot then picks its own.
        offered = [(name, "") for name in columns] + [(name, part) for part in self.parts for name in dates]
        places = {key: place for place, key in enumerate(offered)}
        self.dates = [places[name, ""] for name in dates]
        self.numbers = [places[slot.column, slot.part] for slot in layout.numbers]
        self.codes = [places[slot.column, slot.part] for slot in layout.codes]
        units = np.array([slot.unit for slot in layout.numbers], float)
        self.register_buffer("origin", torch.tensor([slot.origin for slot in layout.numbers], dtype=torch.float64))
        self.register_buffer("unit", torch.from_numpy(units))
        self.register_buffer("reach", torch.from_numpy(LARGEST * units))
        self.register_buffer("blank", torch.tensor([slot.first for slot in layout.codes], dtype=torch.float64))

    def forward(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        cells = cells + 0 * cells  # infinity becomes NaN, a blank
        if self.dates:
            moments = cells[:, self.dates]
            seconds = torch.where(moments != moments, 0, moments).clamp(-_LATEST, _LATEST).long()
            cells = torch.cat([cells, *(DATE_PARTS[part](seconds).double() + 0 * moments for part in self.parts)], 1)
        numbers = codes = cells[:, :0]
        if self.numbers:
            numbers = cells[:, self.numbers] - self.origin
            # Not `clamp`, which some runtimes let swallow a NaN.
            numbers = torch.where(numbers.abs() > self.reach, numbers.sign() * self.reach, numbers) / self.unit
        if self.codes:
            places = cells[:, self.codes]  # among a slot's levels; NaN for a blank, and negative for any other
            codes = torch.where(places != places, self.blank, torch.where(places < 0, 0, places + self.blank + 1))
        return numbers.float(), codes.int()


class PictureEncoder(nn.Module):
    """Pixels on the training pictures' scale to bytes."""

    def __init__(self, form: PictureForm) -> None:
        super().__init__()
        self.low, self.factor = (
            torch.tensor(value, dtype=torch.float64) for value in (form.low, 255 / (form.high - form.low))
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        if pixels.dtype == torch.uint8:
            return (pixels,)
        return (((pixels.double() - self.low) * self.factor).clamp(0, 255).round().to(torch.uint8),)


class Answers(nn.Module):
    """Gives the likeliest class's number and the probabilities, or predictions and their lower and upper bounds."""

    def __init__(self, encoder: nn.Module, ensemble: Ensemble, spread: Spread | None, flat: bool) -> None:
        super().__init__()
        self.encoder, self.ensemble, self.spread, self.flat = encoder, ensemble, spread, flat
        if spread:
            gaps = np.diff(spread.knots)
            self.starts, self.gaps = torch.tensor(spread.knots[:, :-1]), torch.tensor(np.maximum(gaps, 1e-300))
            self.first, self.rises = torch.tensor(spread.sizes[:, 0]), torch.tensor(np.diff(spread.sizes))
            self.below, self.above = map(torch.tensor, spread.factors())

    def forward(self, raw: Tensor) -> tuple[Tensor, ...]:
        outputs = self.ensemble(*self.encoder(raw))
        if self.spread is None:
            return outputs.argmax(1), outputs.double().softmax(1)
        predicted, sizes = self.ensemble.in_own_units(outputs), self.first
        if self.rises.numel():  # linear interpolation between the knots, as a sum of ramps
            sizes = sizes + (((predicted[:, :, None] - self.starts) / self.gaps).clamp(0, 1) * self.rises).sum(2)
        answers = predicted, predicted + sizes * self.below, predicted + sizes * self.above
        return tuple(each[:, 0] if self.flat else each for each in answers)
