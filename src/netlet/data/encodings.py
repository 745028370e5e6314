"""Turn the bytes of text files into text, and say so where they are not Unicode."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import chain, filterfalse, islice
from typing import IO

from netlet.data.notes import note
from netlet.errors import NetletError
from netlet.terms import option

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_WINDOWS = ("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256")  # the first wins where nothing tells
_LEGACY = (*_WINDOWS, "gb18030", "big5hkscs", "cp949", "cp932")
_ASCII = bytes(range(128))
_WORD = re.compile(rb"(?:[\x80-\xff][0-9@-\xff]?|[A-Za-z])+")  # the second byte of a character may look like ASCII
_SIGNS = "£€°–—‘’“”…\xa0".encode("cp1252")
_MOST_WORDS = 20_000
_FEWEST_ACCENTED = 3  # words with one such letter, for those to count
_BAD_BYTE = "\udfff"  # which no valid text holds

codecs.register_error("netlet-mark", lambda error: (_BAD_BYTE, error.end))  # type: ignore[attr-defined]


@dataclass
class Decoder:
    """Decodes the files of one data set. Those that are not Unicode share an encoding, and one note."""

    source: str
    given: str | None = None
    _legacy: tuple[str, ...] = _LEGACY  # the encodings that are still possible

    def __post_init__(self) -> None:
        try:
            "".encode(self.given or "utf-8")
        except (LookupError, UnicodeError):
            raise NetletError(
                f"{option('encoding')} {self.given!r} is unknown. Try utf-8, gbk, cp1252 or utf-16."
            ) from None

    def choose(self, sample: bytes) -> str:
        """The encoding of the file that `sample` is taken from."""
        encoding = self.given or _detected(sample, self._legacy)
        if not self.given and encoding in _LEGACY and self._legacy == _LEGACY:
            self._legacy = (encoding,)
            word = max(_odd_words(sample)[:100], key=len, default=b"").decode(encoding, "replace")[:20]
            note(
                self.source,
                f"the text is not UTF-8, and was read as {encoding}, which gives {word!r}. "
                f"If that is garbled, give {option('encoding')}.",
            )
        return encoding

    @contextmanager
    def open(self, sample: bytes, opener: Callable[[], AbstractContextManager[IO[bytes]]]) -> Iterator[IO[str]]:
        """The text of the bytes that `opener` gives, with its line ends as written."""
        encoding = self.choose(sample)
        try:
            with opener() as stream:
                yield io.TextIOWrapper(stream, encoding, newline="")
        except UnicodeError:
            with opener() as stream:
                line = _first_bad_line(stream, encoding)
            remedy = f"{option('encoding', 'latin-1')}, which accepts any byte but garbles letters beyond Latin-1"
            if self.given and not _first_bad_line(io.BytesIO(sample), likely := _detected(sample, _LEGACY)):
                remedy = remedy if likely == encoding else option("encoding", likely)
            raise NetletError(
                f"it is not valid {encoding} text at line {line or 1:,}. Correct that line, or give {remedy}."
            ) from None


def is_unicode(sample: bytes) -> bool:
    return _detected(sample, _LEGACY[:1]) in _UNICODE


def is_wide(sample: bytes) -> bool:
    """Whether the bytes may be UTF-16 or UTF-32."""
    return sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in sample[:4096]


def _detected(sample: bytes, legacy: tuple[str, ...]) -> str:
    whole = is_wide(sample) or sample.startswith(codecs.BOM_UTF8)
    if sample.isascii() and not whole:  # there is nothing to show
        return "utf-8"
    import chardet

    found = chardet.detect(
        sample if whole else _telling_words(sample),
        include_encodings=_UNICODE + legacy,
        no_match_encoding=legacy[0],
        empty_input_encoding=legacy[0],
        compat_names=False,
    )
    return found["encoding"] or "utf-8"  # it names none for bytes that are no text


def _telling_words(sample: bytes) -> bytes:
    """The words to judge by. Plain ones would drown them, and signs, a stray byte or one accent fit any encoding."""
    words = [word for word in _odd_words(sample) if word.translate(None, _ASCII + _SIGNS)]
    if sum(len(word) > 3 and _odd_bytes(word) == 1 for word in words) < _FEWEST_ACCENTED:
        words = [word for word in words if _odd_bytes(word) > 1]
    # Names from several Western languages fit no one language, and need a common word around them to pass as Western.
    return b" de ".join([b"", *words, b""]) if words else b""


def _odd_words(sample: bytes) -> list[bytes]:
    """The first distinct words that are not ASCII."""
    pieces = dict.fromkeys(filterfalse(bytes.isascii, sample.split()))
    words = filterfalse(bytes.isascii, chain.from_iterable(map(_WORD.findall, pieces)))
    return list(dict.fromkeys(islice(words, _MOST_WORDS)))


def _odd_bytes(word: bytes) -> int:
    return len(word.translate(None, _ASCII))


def _first_bad_line(stream: IO[bytes], encoding: str) -> int | None:
    try:
        lines = io.TextIOWrapper(stream, encoding, "netlet-mark")
        return next((number for number, line in enumerate(lines, 1) if _BAD_BYTE in line), None)
    except UnicodeError:  # UTF-16 without its byte order mark
        return 1
