"""Texts on disk: a CLASS.txt for each class with a text a line, or a sub-folder for each class with a text a file."""

import io
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import polars as pl

from netlet.data.encodings import Decoder, is_unicode
from netlet.data.folders import TRAIN_FOLDERS, outside_splits, shown, start_of_classes, visible_files
from netlet.data.notes import note_unread
from netlet.data.packing import NOTICE, text_format
from netlet.errors import NetletError

_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".pq", ".gz", ".jsonl")
_SAMPLE_BYTES = 1 << 20


@dataclass(frozen=True)
class Corpus:
    rows: pl.DataFrame  # the column "text", after "file" and "label" where there are such
    files: list[Path]


def read_labelled_texts(folder: Path, encoding: str | None, *, training: bool) -> Corpus | None:
    """The texts in `folder`, or None if it holds other data. `training` chooses between `train` and `test` in it."""
    if not (names := _text_files(folder)):
        return None
    start = _start(names, training)
    inner = [name.removeprefix(start) for name in names if name.startswith(start)]
    classes = {name.partition("/")[0] for name in inner if "/" in name}
    if len(classes) > 1 or all("/" in name for name in inner):
        kept = [name for name in inner if "/" in name]
        rows = _documents(folder, [start + name for name in kept], encoding)
        rows = rows.insert_column(1, pl.Series("label", [shown(name.partition("/")[0]) for name in kept]))
    else:
        kept = [name for name in inner if "/" not in name]
        rows = _class_lines(folder, [start + name for name in kept], encoding)
    loose = [*sorted(set(inner) - set(kept)), *outside_splits(names, start)]
    note_unread(folder, list(map(shown, loose)), "for belonging to no class")
    if training and rows["label"].n_unique() < 2:
        raise NetletError(f"{folder} holds texts of one class only. Give each class its own CLASS.txt or sub-folder.")
    if training and not classes and rows.height == rows["label"].n_unique():
        raise NetletError(
            f"Each file in {folder} is a class with one line. Put the files in a sub-folder for each class."
        )
    return Corpus(rows, [folder / name for name in names])


def read_texts(path: Path, encoding: str | None, column: str, classes: Collection[str]) -> Corpus | None:
    """The texts to predict for with a model of one text `column`, or None if `path` is a table.

    A file has a text a line. In a folder each file is one text, unless they are named after the model's `classes`.
    """
    if path.is_file() and path.suffix.lower() == ".txt":
        if text_format(path) in ("fasttext", "json"):
            return None
        lines = _lines(_read(path, [path], encoding)[0])
        if lines and column.casefold() in re.split(r'["\s]*[,;\t|]["\s]*', lines[0].strip('" ').casefold()):
            return None
        if not lines:
            raise NetletError(f"Cannot read {path}: it is empty.")
        return Corpus(pl.DataFrame({"text": lines}), [path])
    if not (names := _text_files(path)):
        return None
    start = _start(names, training=False)
    note_unread(path, list(map(shown, outside_splits(names, start))), f"for lying outside {shown(start)}")
    names = [name for name in names if name.startswith(start)]
    by_class = all(PurePosixPath(name).stem in classes and "/" not in name.removeprefix(start) for name in names)
    return Corpus((_class_lines if by_class else _documents)(path, names, encoding), [path / name for name in names])


def _text_files(folder: Path) -> list[str]:
    """There are none where they are only a note beside the parts of a table."""
    found = visible_files(folder) if folder.is_dir() else []
    found = [name for name in found if not NOTICE.fullmatch(name)]
    names = [name for name in found if name.lower().endswith(".txt")]
    if not names or (len(names) == 1 and any(name.lower().endswith(_TABLE_SUFFIXES) for name in found)):
        return []
    note_unread(folder, list(map(shown, sorted(set(found) - set(names)))), "since only .txt files are read as texts")
    return names


def _start(names: list[str], training: bool) -> str:
    """The path to the classes. In train/good.txt, the file is the class, as a folder would be."""
    if any(name.count("/") == 1 and name.partition("/")[0].lower() in TRAIN_FOLDERS for name in names):
        return start_of_classes([f"{name}/" for name in names], training)
    return start_of_classes(names, training)


def _documents(folder: Path, names: list[str], encoding: str | None) -> pl.DataFrame:
    texts = [text.strip() for text in _read(folder, [folder / name for name in names], encoding)]
    return pl.DataFrame({"file": list(map(shown, names)), "text": texts})


def _class_lines(folder: Path, names: list[str], encoding: str | None) -> pl.DataFrame:
    labels, texts = [], []
    for name, text in zip(names, _read(folder, [folder / name for name in names], encoding), strict=True):
        if not (lines := [line for line in _lines(text) if line.strip()]):
            raise NetletError(f"Cannot read {folder / name}: it is empty. Give it a text a line, or remove it.")
        labels += [shown(PurePosixPath(name).stem)] * len(lines)
        texts += lines
    return pl.DataFrame({"label": labels, "text": texts})


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _read(source: Path, files: list[Path], encoding: str | None) -> list[str]:
    contents = [file.read_bytes() for file in files]
    decoder = Decoder(str(source), encoding)
    # One file may have too few words to tell its encoding by.
    decoder.choose(b"\n".join(content for content in contents if not is_unicode(content))[:_SAMPLE_BYTES])
    texts = []
    for file, content in zip(files, contents, strict=True):
        try:
            with decoder.open(content, partial(io.BytesIO, content)) as stream:
                texts.append(stream.read().removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
        except NetletError as error:
            raise NetletError(f"Cannot read {file}: {error}") from None
    return texts
