"""The model file: one safetensors file, whose header holds everything but the arrays as JSON."""

import hashlib
import json
import os
from dataclasses import asdict, fields
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from netlet.errors import NetletError
from netlet.evaluation.calibration import Spread
from netlet.evaluation.results import Finding, Scores
from netlet.models.estimators import Classifier, Estimator, Regressor
from netlet.models.fitted import Fitted
from netlet.models.recipe import recipe_class
from netlet.models.settings import Settings
from netlet.models.targets import Target
from netlet.nets.ensemble import Ensemble
from netlet.system import check_folder_of, replacing

FORMAT = 1
PLAIN_FIELDS = ("blueprints", "findings", "importances", "engine", "engine_reason", "rows", "named")
# Labels that JSON has no type for are written as text, and read back by these.
LABEL_READERS: dict[str, Any] = {
    "datetime": datetime.fromisoformat,
    "Timestamp": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "Decimal": Decimal,
    "bytes": bytes.fromhex,
}


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    check_folder_of(path)
    fitted = model.fitted_
    state, recipe_arrays = fitted.recipe.state()
    groups = {
        "network": {name: value.numpy() for name, value in fitted.ensemble.state_dict().items()},
        "recipe": recipe_arrays,
        "spread": asdict(fitted.spread) if fitted.spread else {},
        "target": {"constant": fitted.constant},
    }
    arrays = {
        f"{group}.{name}": np.array(value, order="C") for group in groups for name, value in groups[group].items()
    }
    weights = model.class_weight
    description = {
        "format": FORMAT,
        "task": model.task,
        "settings": asdict(fitted.recipe.settings),
        "random_state": model.random_state if isinstance(model.random_state, int | np.integer) else None,
        "class_weight": weights if isinstance(weights, str | None) else [[_label(k), v] for k, v in weights.items()],
        "recipe": {"name": fitted.recipe.name, "state": state},
        "target": {
            "names": fitted.target.names,
            "classes": _classes(fitted.target.classes),
            "flat": fitted.target.flat,
        },
        "scores": asdict(fitted.scores),
        **{name: getattr(fitted, name) for name in PLAIN_FIELDS},
        "findings": [_without_file_names(finding) for finding in fitted.findings],
    }
    text = json.dumps(description, ensure_ascii=False, default=lambda value: value.tolist())
    arrays["sha256"] = np.frombuffer(_digest(text, arrays), np.uint8)
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(arrays, {"netlet": text}))


def load(path: str | os.PathLike[str]) -> Any:
    """Read a saved `Classifier` or `Regressor`. Nothing in the file is run as code."""
    path = Path(path)
    if not path.is_file():
        raise NetletError(f"There is no model file at {path}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = file.metadata()["netlet"]
            description = json.loads(text)
            if (version := description["format"]) > FORMAT:
                raise NetletError(
                    f"{path} was saved by a newer netlet, in format {version}, and this one reads up to {FORMAT}. "
                    "Upgrade netlet to use it."
                )
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
        if arrays.pop("sha256").tobytes() != _digest(text, arrays):
            raise NetletError(f"{path} is damaged: its contents do not match its checksum.")
        with torch.random.fork_rng(devices=[]):  # building PyTorch's layers draws random numbers
            return _estimator(description, arrays)
    except NetletError:
        raise
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise NetletError(f"{path} is not a netlet model file, or it is truncated or damaged.") from error


def _estimator(saved: dict[str, Any], arrays: dict[str, np.ndarray]) -> Estimator:
    def group(prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): value for name, value in arrays.items() if name.startswith(prefix)}

    settings = Settings(**saved["settings"] | {"device": None})  # this machine may not have it
    recipe = recipe_class(saved["recipe"]["name"]).restore(settings, saved["recipe"]["state"], group("recipe."))
    target = Target(**saved["target"] | {"classes": _read_classes(saved["target"]["classes"])})
    ensemble = Ensemble([recipe.build(blueprint) for blueprint in saved["blueprints"]], target.outputs)
    ensemble.load_state_dict({name: torch.from_numpy(value) for name, value in group("network.").items()})
    fitted = Fitted(
        recipe=recipe,
        target=target,
        ensemble=ensemble.eval(),
        spread=Spread(**group("spread.")) if target.classes is None else None,
        constant=arrays["target.constant"],
        scores=Scores(**saved["scores"]),
        **{name: saved[name] for name in PLAIN_FIELDS},
    )
    weights = saved["class_weight"]
    model = (Regressor if target.classes is None else Classifier)(
        **{field.name: getattr(settings, field.name) for field in fields(settings)},
        class_weight={_read_label(label): value for label, value in weights} if isinstance(weights, list) else weights,
        random_state=saved["random_state"],
    )
    return model._adopt(fitted, None)


def _without_file_names(finding: Finding) -> Finding:
    """A picture's file may well be named after a person."""
    if finding["kind"] != "skipped_files":
        return finding
    return {**finding, "message": finding["message"].partition(":")[0] + "."}


def _digest(text: str, arrays: dict[str, np.ndarray]) -> bytes:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        digest.update(f"{name} {arrays[name].dtype} {arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.digest()


def _classes(classes: np.ndarray | None) -> dict[str, Any] | None:
    return (
        None if classes is None else {"dtype": classes.dtype.str, "labels": [_label(each) for each in classes.tolist()]}
    )


def _read_classes(saved: dict[str, Any] | None) -> np.ndarray | None:
    return None if saved is None else np.array([_read_label(label) for label in saved["labels"]], saved["dtype"])


def _label(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, str | int | float):
        return label
    if (kind := type(label).__name__) not in LABEL_READERS:
        raise NetletError(f"Labels of the type {kind} cannot be saved. Train with texts, numbers or dates as labels.")
    return {"type": kind, "text": label.hex() if isinstance(label, bytes) else str(label)}


def _read_label(saved: Any) -> Any:
    return LABEL_READERS[saved["type"]](saved["text"]) if isinstance(saved, dict) else saved
