"""Finding the files in a folder that has a sub-folder for each class."""

import os
from pathlib import Path

from netlet.errors import NetletError

_HIDDEN_NAMES = ("__MACOSX", "__pycache__", "@eaDir", "Thumbs.db", "desktop.ini")
_TEST_FOLDERS = ("test", "testing", "val", "valid", "validation")
TRAIN_FOLDERS = ("train", "training")


def visible_files(top: Path) -> list[str]:
    """Every file's path from `top`, sorted. Links to folders are followed, unless they lead back up.

    A broken link is listed too, so that reading it tells the user.
    """

    def within(folder: Path, prefix: str, above: set[Path]) -> list[str]:
        if (real := folder.resolve()) in above:
            return []
        try:
            entries = [each for each in os.scandir(folder) if each.name[0] != "." and each.name not in _HIDDEN_NAMES]
        except OSError as error:
            raise NetletError(f"Cannot read {folder}: {error.strerror}.") from error
        names = [prefix + entry.name for entry in entries if entry.is_file() or not os.path.exists(entry)]
        for entry in entries:
            if entry.is_dir():
                names += within(folder / entry.name, f"{prefix}{entry.name}/", above | {real})
        return names

    return sorted(within(top, "", set()))


def start_of_classes(names: list[str], training: bool) -> str:
    """The path to the classes' folders, past a folder that only wraps them and into `train` or `test`."""
    start = ""
    while True:
        paths = [name.removeprefix(start).split("/") for name in names if name.startswith(start)]
        folders = {parts[0].lower(): parts[0] for parts in paths if len(parts) > 1}
        nested = {parts[0].lower() for parts in paths if len(parts) > 2}
        if nested & set(TRAIN_FOLDERS) and folders.keys() <= {*TRAIN_FOLDERS, *_TEST_FOLDERS}:
            wanted = [folders[name] for name in (TRAIN_FOLDERS if training else _TEST_FOLDERS) if name in folders]
            start += f"{(wanted or list(folders.values()))[0]}/"
        elif len(folders) == 1 and all(len(parts) > 2 for parts in paths):
            start += f"{paths[0][0]}/"
        else:
            return start


def outside_splits(names: list[str], start: str) -> list[str]:
    """The files that are neither below `start` nor in a folder of the other split, such as `test` beside `train`."""
    splits = {*TRAIN_FOLDERS, *_TEST_FOLDERS}
    return [name for name in names if not name.startswith(start) and splits.isdisjoint(name.lower().split("/"))]


def shown(name: str) -> str:
    """A name that is not valid Unicode can be opened, but not written to a table or a page."""
    return os.fsencode(name).decode(errors="backslashreplace")
