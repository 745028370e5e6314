"""Finding a pretrained network's files: in a folder, in the hub's cache, or by downloading them."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from netlet.data.notes import note
from netlet.data.progress_bars import progress_bar
from netlet.errors import NetletError
from netlet.system import import_extra

CONFIG, WEIGHTS = "config.json", "model.safetensors"
INPUT_FILES = {"text": "tokenizer.json", "picture": "preprocessor_config.json"}  # by the kind of column that it reads
PATIENCE = 10  # seconds, for the hub's first answer


def locate(source: str) -> tuple[Path, str, str]:
    """The folder, name and commit hash of FOLDER, NAME or NAME@REVISION. A folder has no hash."""
    if (folder := Path(source).expanduser()).is_dir():
        return folder, folder.resolve().name, ""
    name, _, revision = source.partition("@")
    hub = import_extra("huggingface_hub", "pretrained")
    try:
        folder = _cached(name, revision or None) or _downloaded(name, revision or None)
    except NetletError:
        raise
    except Exception as error:  # the hub passes on those of its HTTP library, which changes between its releases
        cause = "offline mode is on" if hub.constants.HF_HUB_OFFLINE else str(error).strip().partition("\n")[0]
        raise NetletError(f"{name} is no folder here, and cannot be downloaded: {cause.rstrip('.')}.") from error
    return folder, name, folder.name


def _cached(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    def find(file: str) -> str | None:
        return found if isinstance(found := try_to_load_from_cache(name, file, revision=revision), str) else None

    is_whole = (weights := find(WEIGHTS)) and find(CONFIG) and any(map(find, INPUT_FILES.values()))
    return Path(os.path.dirname(weights)) if is_whole and weights else None


def _downloaded(name: str, revision: str | None) -> Path:
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url, snapshot_download

    # Asked once, whereas a download would try again and again.
    get_hf_file_metadata(hf_hub_url(name, CONFIG, revision=revision), timeout=PATIENCE)
    import_extra("transformers", "pretrained")
    size = get_hf_file_metadata(hf_hub_url(name, WEIGHTS, revision=revision)).size or 0
    note(name, f"downloading {size / 1e6:,.0f} MB to {constants.HF_HUB_CACHE}, where later runs will find it.")
    with progress_bar("Downloading") as progress:
        files, bars = [CONFIG, WEIGHTS, *INPUT_FILES.values()], _relay(progress, size) if progress else None
        return Path(snapshot_download(name, revision=revision, allow_patterns=files, tqdm_class=bars))


def _relay(progress: Callable[[float], None], size: int) -> Any:
    """A kind of `tqdm` that moves netlet's bar, beside which the hub's own would not show."""
    from tqdm import tqdm

    class Relay(tqdm):
        most = 0  # bytes. The hub may count them twice, as received and as written.

        def __init__(self, *arguments: Any, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(*arguments, **options | {"file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            Relay.most = max(Relay.most, self.n)
            progress(Relay.most / max(size, 1))

    return Relay
