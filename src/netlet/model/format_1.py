"""The migration of a model file from format 1 to format 2."""

import re
from typing import Any

import numpy as np

_WEIGHTS = {
    r"\bshapes\b": "number_embedding",
    r"\bembeddings$": "category_embedding",
    r"\bloudness$": "periodic_scale",
    r"\bof_waves$": "periodic_weights",
    r"\bof_ramps$": "bin_weights",
    r"\binverse_spread$": "inverse_scale",
}
_OPTIONS = {
    "waves": "frequencies",
    "loudness": "periodic_scale",
    "wave_rate": "periodic_rate",
    "gentle_ramps": "quantile_bins",
    "steep_ramps": "jump_bins",
    "first_ramps": "first_bins",
    "ramp_rate": "bin_rate",
}
_SIZES = {"waves": "frequencies", "ramps": "bins"}


def from_format_1(old: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    def group(prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): value for name, value in arrays.items() if name.startswith(prefix)}

    state, ensemble = old["recipe"]["state"], group("network.")
    columns, encoders = state.get("readings", []), _encoders(old["recipe"]["name"], state, group("recipe."))
    own_inputs = [
        f"{each['kind']}: {each['state']['column']}" for each in encoders if each["kind"] in ("text", "picture")
    ]
    members = []
    for place, config in enumerate(map(_config, old["blueprints"])):
        weights = {_weight_name(name): value for name, value in group(f"network.members.{place}.").items()}
        shared = [] if config["type"] in ("text", "pictures") else ["numbers", "codes"]
        members.append({"config": config, "inputs": shared + own_inputs, "weights": weights})
    settings = old["settings"] | {name: old[name] for name in ("class_weight", "random_state")}
    settings["options"] = {_OPTIONS.get(name, name): value for name, value in settings["options"].items()}
    intervals: dict[str, Any] = {**group("spread."), "factors": [], "categories": None, "time": None}
    target = {"names": old["target"]["names"], "flat": old["target"]["flat"], "ends": None, "intervals": intervals}
    return {
        **{name: old[name] for name in ("task", "scores", "importances", "engine", "engine_reason", "rows")},
        "target": old["target"] if old["task"] == "classification" else target,
        "preprocessor": {"columns": columns, "encoders": encoders, "named": old["named"], "roles": {}},
        "members": members,
        "blend": {"weights": ensemble["weights"], "offset": ensemble["offset"], "constant": arrays["target.constant"]},
        "scaler": {"origin": ensemble["origin"], "unit": ensemble["unit"]},
        "drift": {"summaries": [], "rows": old["rows"]},
        "settings": settings,
        "findings": old["findings"],
    }


def _encoders(recipe: str, state: dict[str, Any], vocabularies: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    if recipe == "pictures":
        return [{"kind": "picture", "state": {"column": "pixels", "numbers": [], "codes": [], **state}}]
    states: dict[str, Any] = {
        spec["name"]: {"column": spec["name"], "numbers": [], "codes": []} for spec in state["readings"]
    }
    for shared, slots in state["layout"].items():
        for slot in slots:
            slot["has_blanks"] = slot.pop("blanks")
            slot.pop("first", None)
            states[slot["column"]][shared].append(slot)
    for place, spec in enumerate(spec for spec in state["readings"] if spec["kind"] == "text"):
        states[spec["name"]]["vocabulary"] = vocabularies[str(place)]
    return [
        {"kind": kind, "state": states[spec["name"]]}
        for kind in ("number", "category", "date", "text")
        for spec in state["readings"]
        if spec["kind"] == kind
    ]


def _config(blueprint: dict[str, Any]) -> dict[str, Any]:
    """Format 1 did not name a network's type, so here its keys must tell."""
    if "readers" in blueprint:
        readers = list(map(_config, blueprint["readers"]))
        return {"type": "stacked", "readers": readers, "table": _config(blueprint["table"])}
    if "inputs" in blueprint:
        sizes = {_SIZES.get(name, name): size for name, size in blueprint["inputs"].items()}
        return {"type": "table", "inputs": sizes, "widths": blueprint["widths"], "activation": blueprint["activation"]}
    return {
        "type": "linear" if "polynomial" in blueprint else "text" if "grams" in blueprint else "pictures",
        **blueprint,
    }


def _weight_name(name: str) -> str:
    for old, new in _WEIGHTS.items():
        name = re.sub(old, new, name)
    return name
