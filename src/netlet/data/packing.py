"""Tell a file's format by its first bytes, and open it as text whether or not it is compressed."""

import bz2
import gzip
import lzma
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from netlet.data.encodings import Decoder, is_wide
from netlet.data.limits import check_unpacked
from netlet.data.notes import note_unread
from netlet.errors import NetletError

_SIGNATURES = {
    "parquet": rb"PAR1\x15",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh\d1AY",
    "xz": rb"\xfd7zXZ",
}
_NOT_TABLES = {
    "a picture": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\x00|MM\x00\*|BM....\x00{4}",
    "a PDF document": rb"%PDF-",
    "a web page or XML": rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|\?xml|table)",
    "a database": rb"SQLite format 3",
    "a pointer to a file in Git LFS": rb"version https://git-lfs",
}
_NUMBER = rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_TEXT_FORMATS = {
    "json": rb'\s*(\[\s*)?\{\s*"',
    "fasttext": rb"\s*([^\r\n\t,]* )?__label__[^\s,;]+ ",
    "arff": rb"(?i)\s*(%[^\n]*\n\s*)*@relation\s",
    "libsvm": rb"(#[^\n]*\n)*(%b *\r?\n)*%b( +\d+:%b)+ *(#|\r?\n|$)" % ((_NUMBER,) * 3),
}
_UNPACKERS: dict[str, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
NOTICE = re.compile(r"(read_?me|licen[cs]e|copying)(\.\w+)?", re.IGNORECASE)
_BLOCK = 1 << 20
_START = 1 << 16


def file_format(path: Path) -> str:
    """One of parquet, workbook, zip, gzip, bzip2, xz and text."""
    with path.open("rb") as file:
        start = file.read(16)
    found = next((name for name, signature in _SIGNATURES.items() if re.match(signature, start)), "text")
    if found == "zip":
        with zipfile.ZipFile(path) as archive:
            check_unpacked(sum(member.file_size for member in archive.infolist()), path.stat().st_size)
            if _WORKBOOK_PARTS.intersection(archive.namelist()):
                return "workbook"
    return found


def text_format(path: Path) -> str:
    """One of json, fasttext, arff, libsvm and delimited, for a file of text that may be compressed."""
    with _open_bytes(path) as stream:
        start = stream.read(_START).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff")  # UTF-16 and its like
    return next((name for name, signature in _TEXT_FORMATS.items() if re.match(signature, start)), "delimited")


@contextmanager
def open_text(path: Path, decoder: Decoder | None = None) -> Iterator[IO[str]]:
    """The file's text with its line ends as written."""
    if file_format(path) == "zip":
        _note_other_members(path)
    with (decoder or Decoder(str(path))).open(_telling_bytes(path), lambda: _open_bytes(path)) as stream:
        yield stream


def _telling_bytes(path: Path) -> bytes:
    """The first block that is not plain ASCII. The same pass refuses a file that unpacks without end."""
    packed, size = file_format(path) != "text", path.stat().st_size
    unpacked, telling, is_known = 0, b"", False
    with _open_bytes(path) as stream:
        while block := stream.read(_BLOCK) + stream.readline(_BLOCK):
            if not unpacked:
                _refuse_other_formats(block)
            if not is_known:
                telling, is_known = block, not block.isascii() or (not unpacked and is_wide(block))
            unpacked += len(block)
            check_unpacked(unpacked, size)
            if not packed and is_known:
                break
    return telling


def _refuse_other_formats(start: bytes) -> None:
    for name, signature in _NOT_TABLES.items():
        if re.match(signature, start[:200], re.DOTALL):
            raise NetletError(f"it is {name}, not a table. Give a CSV, Excel, Parquet or JSON file.")
    if any(re.match(signature, start) for signature in _SIGNATURES.values()):
        raise NetletError("it holds a file that is not plain text. Unpack it first.")


@contextmanager
def _open_bytes(path: Path) -> Iterator[IO[bytes]]:
    found = file_format(path)
    with ExitStack() as stack:
        if found == "zip":
            archive = stack.enter_context(zipfile.ZipFile(path))
            yield stack.enter_context(archive.open(_only_table(archive)))
        else:
            yield stack.enter_context(_UNPACKERS.get(found, open)(path, "rb"))


def _note_other_members(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        table = _only_table(archive)
        others = [member.filename for member in _visible_members(archive) if member is not table]
    unread = [name for name in others if not NOTICE.fullmatch(PurePosixPath(name).name)]
    note_unread(path, unread, f"since {table.filename} is its table")


def _visible_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [
        member
        for member in archive.infolist()
        if not member.is_dir()
        and not any(part.startswith((".", "__")) for part in PurePosixPath(member.filename).parts)
    ]


def _only_table(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    files = _visible_members(archive)
    tables = [member for member in files if member.filename.lower().endswith((".csv", ".tsv", ".jsonl"))] or files
    if len(tables) != 1:
        names = ", ".join(member.filename for member in tables[:5]) or "nothing"
        raise NetletError(f"it should hold one table, but holds {names}. Unpack it, and name the file that you want.")
    if tables[0].flag_bits & 1:
        raise NetletError("it is locked with a password. Unpack it first.")
    return tables[0]
