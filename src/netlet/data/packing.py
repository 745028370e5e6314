"""Tell a file's format by its first bytes, and open it as text whether or not it is compressed."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from netlet.data.limits import check_unpacked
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
    "JSON": rb"\s*(\[\s*)?\{\s*\"",
    "a database": rb"SQLite format 3",
    "a pointer to a file in Git LFS": rb"version https://git-lfs",
}
_UNPACKERS: dict[str, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]
_BLOCK = 4 << 20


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


@contextmanager
def open_text(path: Path, encoding: str | None = None) -> Iterator[IO[str]]:
    """The file's text with its line ends as written. Without an `encoding`, it is detected."""
    with decoding(_telling_bytes(path), encoding) as chosen, _open_bytes(path) as stream:
        yield io.TextIOWrapper(stream, chosen, newline="")


@contextmanager
def decoding(sample: bytes, encoding: str | None) -> Iterator[str]:
    """Give the named encoding or else the sample's, and explain a failure to decode by it."""
    import chardet

    if not encoding:
        encoding = (
            chardet.detect(sample, max_bytes=len(sample) or 1, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
        )
    try:
        "".encode(encoding)
    except LookupError:
        raise NetletError(f"--encoding {encoding!r} is unknown. Try utf-8, gbk, cp1252 or utf-16.") from None
    try:
        yield encoding
    except UnicodeError:
        raise NetletError(
            f"it is not valid {encoding} text. If it is text, save it as UTF-8 or give --encoding."
        ) from None


def _telling_bytes(path: Path) -> bytes:
    """The first block that is not plain ASCII. The same pass refuses a file that unpacks without end."""
    packed, size, unpacked, telling = file_format(path) != "text", path.stat().st_size, 0, b""
    with _open_bytes(path) as stream:
        while block := stream.read(_BLOCK) + stream.readline(_BLOCK):
            if not unpacked:
                _refuse_other_formats(block)
            if not telling or (telling.isascii() and not block.isascii()):
                telling = block
            unpacked += len(block)
            check_unpacked(unpacked, size)
            if not packed and not telling.isascii():
                break
    return telling


def _refuse_other_formats(start: bytes) -> None:
    for name, signature in _NOT_TABLES.items():
        if re.match(signature, start[:200], re.DOTALL):
            raise NetletError(f"it is {name}, not a table. Give a CSV, Excel or Parquet file.")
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


def _only_table(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    files = [
        member
        for member in archive.infolist()
        if not member.is_dir()
        and not any(part.startswith((".", "__")) for part in PurePosixPath(member.filename).parts)
    ]
    tables = [member for member in files if member.filename.lower().endswith((".csv", ".tsv"))] or files
    if len(tables) != 1:
        names = ", ".join(member.filename for member in tables[:5]) or "nothing"
        raise NetletError(f"it should hold one table, but holds {names}. Unpack it, and name the file that you want.")
    if tables[0].flag_bits & 1:
        raise NetletError("it is locked with a password. Unpack it first.")
    return tables[0]
