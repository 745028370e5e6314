"""The recipe for pictures."""

import hashlib
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from netlet.data.pictures import Pictures, listed
from netlet.errors import NetletError
from netlet.evaluation.results import Finding, counted
from netlet.features.pictures import PictureForm
from netlet.models import picture_design, picture_training
from netlet.models.recipe import Examples, Plan, Recipe
from netlet.models.settings import Settings
from netlet.nets.pictures import PictureNetwork
from netlet.training.folds import Job, Member, Progress

BASELINE_STEPS = 2_000


class PictureRecipe(Recipe):
    """Its one input is the pictures as bytes, in the shape that `form` gives."""

    name = "pictures"
    form: PictureForm

    def prepare(self, X: Pictures) -> Examples:
        if self.settings.polynomial > 1 or self.settings.sinusoids:
            raise NetletError("Polynomial and sinusoid features are for tables, not for pictures.")
        self.form = PictureForm.of(X)
        return self.encode(X)

    def encode(self, X: Pictures) -> Examples:
        message = f"Skipped {counted(len(X.skipped), 'file')}: {listed(X.skipped)}."
        findings = [Finding(kind="skipped_files", columns=[], message=message)] if X.skipped else []
        return Examples([torch.from_numpy(self.form.encode(X))], findings)

    def fingerprints(self, X: Pictures, examples: Examples) -> np.ndarray:
        digests = (hashlib.sha256(picture).digest()[:8] for picture in np.asarray(examples.inputs[0]))
        return np.frombuffer(b"".join(digests), np.int64)

    def plan(self, examples: Examples, outputs: int, classifies: bool) -> Plan:
        return picture_design.plan(len(examples.inputs[0]), self.settings)

    def train(self, job: Job, report: Progress) -> Member:
        design = picture_design.design(self.form.shape, len(job.target), job.classifies, self.settings)
        return picture_training.train(job, report, design, self.settings)

    def baseline(self, job: Job) -> np.ndarray:
        design = picture_design.linear(self.form.shape, len(job.target), BASELINE_STEPS)
        member = picture_training.train(job, lambda _: None, design, replace(self.settings, optimizer=None))
        return np.stack(member.held_outputs)[job.fold.parts, np.arange(len(job.fold.held))]

    def build(self, blueprint: dict[str, Any]) -> nn.Module:
        return PictureNetwork(**blueprint)

    def kernels(self, network: nn.Module) -> np.ndarray:
        first = next(part for part in network.modules() if isinstance(part, nn.Conv2d | nn.Linear))
        weights = first.weight.detach().numpy().copy()
        return weights if weights.ndim == 4 else weights.reshape(-1, *self.form.shape)

    @torch.no_grad()
    def feature_maps(self, network: PictureNetwork, X: Pictures) -> dict[str, np.ndarray]:
        layers = network.feature_maps(network.scaled(torch.from_numpy(self.form.encode(X[0]))))
        return {f"layer {depth}": maps[0].numpy() for depth, maps in enumerate(layers, 1)}

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return asdict(self.form), {}

    @classmethod
    def restore(cls, settings: Settings, state: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        recipe = cls(settings)
        recipe.form = PictureForm(tuple(state["shape"]), state["low"], state["high"])
        return recipe
