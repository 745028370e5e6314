"""Pictures on disk: one file, a folder with a sub-folder for each class, or a folder of IDX files."""

from dataclasses import dataclass, replace
from pathlib import Path

from netlet.data.folders import outside_splits, shown, start_of_classes, visible_files
from netlet.data.idx import find_idx, read_idx
from netlet.data.notes import note_unread
from netlet.data.pictures import Pictures, as_pictures, is_picture, listed, read_pictures
from netlet.errors import NetletError

_OTHER_DATA = (".txt", ".csv", ".tsv", ".gz", ".parquet", ".xlsx")
_UNREAD_PICTURES = (".heic", ".heif", ".svg", ".psd", ".dcm", ".dng", ".cr2", ".nef", ".arw")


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
    found = visible_files(path)
    names = [name for name in found if is_picture(name) or name.lower().endswith(_UNREAD_PICTURES)]
    if len(names) <= sum(name.lower().endswith(_OTHER_DATA) for name in found) / 2:
        return None
    start = start_of_classes(names, training)
    note_unread(path, list(map(shown, outside_splits(names, start))), f"for lying outside {shown(start)}")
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
    pictures = read_pictures(files, list(map(shown, names)))
    if not pictures.names:
        raise NetletError(f"Cannot read {listed(pictures.skipped, 3)}.")
    labels = None if start is None else [name.split("/")[start.count("/")] for name in pictures.names]
    return Album(pictures, labels, files)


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
