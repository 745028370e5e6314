"""Pictures on disk: one file, a folder with a sub-folder for each class, or a folder of IDX files."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from netlet.data.idx import find_idx, read_idx
from netlet.data.pictures import Pictures, as_pictures, is_picture, listed, read_pictures
from netlet.errors import NetletError

_HIDDEN_NAMES = ("__MACOSX", "__pycache__", "@eaDir", "Thumbs.db", "desktop.ini")
_OTHER_DATA = (".txt", ".csv", ".tsv", ".gz", ".parquet", ".xlsx")
_UNREAD_PICTURES = (".heic", ".heif", ".svg", ".psd", ".dcm", ".dng", ".cr2", ".nef", ".arw")
_TEST_FOLDERS = ("test", "testing", "val", "valid", "validation")
_TRAIN_FOLDERS = ("train", "training")


@dataclass(frozen=True)
class Album:
    pictures: Pictures
    labels: list[str] | list[int] | None
    files: list[Path]


def read_album(path: Path, *, training: bool, labelled: bool) -> Album | None:
    """The pictures at `path`, or None if it holds other data.

    Where training and test pictures are kept apart, `training` chooses. `labelled` demands a label for each.
    """
    if path.is_file() and is_picture(path.name) and not labelled:
        return _read(path.parent, [path.name], None)
    if path.is_file() and is_picture(path.name):
        raise NetletError(f"{path} is one picture with no label. Give a folder with a sub-folder for each class.")
    if not path.is_dir():
        return None
    if find_idx(path, "train", "images") or find_idx(path, "t10k", "images"):
        return _read_idx_folder(path, "train" if training else "t10k", labelled)
    found = _visible_files(path)
    names = [name for name in found if is_picture(name) or name.lower().endswith(_UNREAD_PICTURES)]
    if not names or len(names) < sum(name.lower().endswith(_OTHER_DATA) for name in found) / 2:
        return None
    start = _start_of_classes(names, training)
    names = [name for name in names if name.startswith(start)]
    if not labelled:
        return _read(path, names, None)
    loose = [name for name in names if "/" not in name.removeprefix(start)]
    if len(loose) == len(names):
        raise NetletError(f"The pictures in {path} have no labels. Put them in a sub-folder for each class.")
    album = _read(path, sorted(set(names) - set(loose)), start)
    skipped = album.pictures.skipped | dict.fromkeys(loose, "it is in no class's folder")
    return replace(album, pictures=replace(album.pictures, skipped=skipped))


def _read(folder: Path, names: list[str], start: str | None) -> Album:
    files = [folder / name for name in names]
    # A name that is not valid Unicode can be opened, but not written to a table or a page.
    pictures = read_pictures(files, [os.fsencode(name).decode(errors="backslashreplace") for name in names])
    if not pictures.names:
        raise NetletError(f"Cannot read {listed(pictures.skipped, 3)}.")
    labels = None if start is None else [name.split("/")[start.count("/")] for name in pictures.names]
    return Album(pictures, labels, files)


def _visible_files(top: Path) -> list[str]:
    """Every file's path from `top`, sorted. Links to folders are followed, unless they lead back up."""

    def within(folder: Path, prefix: str, above: set[Path]) -> list[str]:
        if (real := folder.resolve()) in above:
            return []
        try:
            entries = [each for each in os.scandir(folder) if each.name[0] != "." and each.name not in _HIDDEN_NAMES]
        except OSError as error:
            raise NetletError(f"Cannot read {folder}: {error.strerror}.") from error
        names = [prefix + entry.name for entry in entries if entry.is_file()]
        for entry in entries:
            if entry.is_dir():
                names += within(folder / entry.name, f"{prefix}{entry.name}/", above | {real})
        return names

    return sorted(within(top, "", set()))


def _start_of_classes(names: list[str], training: bool) -> str:
    """The path to the classes' folders, past a folder that only wraps them and into `train` or `test`."""
    start = ""
    while True:
        paths = [name.removeprefix(start).split("/") for name in names if name.startswith(start)]
        folders = {parts[0].lower(): parts[0] for parts in paths if len(parts) > 1}
        nested = {parts[0].lower() for parts in paths if len(parts) > 2}
        if nested & set(_TRAIN_FOLDERS) and folders.keys() <= {*_TRAIN_FOLDERS, *_TEST_FOLDERS}:
            wanted = [folders[name] for name in (_TRAIN_FOLDERS if training else _TEST_FOLDERS) if name in folders]
            start += f"{(wanted or list(folders.values()))[0]}/"
        elif len(folders) == 1 and all(len(parts) > 2 for parts in paths):
            start += f"{paths[0][0]}/"
        else:
            return start


def _read_idx_folder(folder: Path, part: str, labelled: bool) -> Album:
    images, labels = find_idx(folder, part, "images"), find_idx(folder, part, "labels")
    if not images or (labelled and not labels):
        raise NetletError(f"{folder} has no {part}-{'labels-idx1' if images else 'images-idx3'}-ubyte file.")
    if not (pictures := as_pictures(read_idx(images))):
        raise NetletError(f"{images} holds no pictures.")
    if not labels:
        return Album(pictures, None, [images])
    if (values := read_idx(labels)).shape != (len(pictures),):
        raise NetletError(f"{images} has {len(pictures):,} pictures, but {labels} has {values.size:,} labels.")
    return Album(pictures, values.tolist(), [images, labels])
