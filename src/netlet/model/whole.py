"""A model as one `nn.Module`. Where a pretrained encoder reads pictures, the module starts from their pixels too."""

from typing import Any

from torch import Tensor, nn

from netlet.batches import as_tensor
from netlet.engine.bags import Input
from netlet.model.model import Model


class _FromPixels(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        encoders = _photo_encoders(model)
        self.arguments, self.inputs = argument_names(model), model.inputs
        self.names = [(each.input_name, each.embedding_name) for each in encoders]
        self.embedders = nn.ModuleList(each.embedder(each.backbone.built()) for each in encoders)
        self.ensemble, self.in_own_units = model.module, model.module.in_own_units

    def forward(self, *values: Input) -> Tensor:
        batch = dict(zip(self.arguments, values, strict=True))
        for (pixels, embedding), embedder in zip(self.names, self.embedders, strict=True):
            batch[pixels], batch[embedding] = embedder(batch[pixels])
        return self.ensemble(*(batch[name] for name in self.inputs))


def whole_module(model: Model) -> nn.Module:
    return _FromPixels(model).eval() if _photo_encoders(model) else model.module


def argument_names(model: Model) -> list[str]:
    sources = {each.embedding_name: each.input_name for each in _photo_encoders(model)}
    return list(dict.fromkeys(sources.get(name, name) for name in model.inputs))


def arguments(model: Model, X: Any) -> list[Input]:
    features = model.preprocessor
    pixels = {each.input_name: each.pixels(features.values(X, each.column)) for each in _photo_encoders(model)}
    batch = pixels if pixels and features.only_pictures else {**features.transform(X)[0], **pixels}
    return [as_tensor(batch[name]) for name in argument_names(model)]


def _photo_encoders(model: Model) -> list[Any]:
    return [each for each in model.preprocessor.of_kind("picture") if each.pretrained]
