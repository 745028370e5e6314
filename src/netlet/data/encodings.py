"""Choose the encoding of text files, and say so where it is not Unicode."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import IO

from netlet.data.notes import note
from netlet.errors import NetletError
from netlet.terms import option

_WESTERN = "cp1252"
_WIDE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# The confidence by which an encoding must beat the Western one, since a few £ or é fit most of them about equally.
_HANDICAPS = {_WESTERN: 0, "cp1250": 0.005, "cp1254": 0.005} | dict.fromkeys(
    ["cp1251", "cp1253", "cp1255", "cp1256", "gb18030", "big5hkscs", "cp949", "cp932"], 0.03
)
_WORD = re.compile(rb"(?:[\x80-\xff][0-9@-\xff]?|[A-Za-z])+")  # the second byte of a character may look like ASCII
_TELLING_WORDS = 1000
_BAD_BYTE = "\udfff"  # which no valid text holds

codecs.register_error("netlet-mark", lambda error: (_BAD_BYTE, error.end))  # type: ignore[attr-defined]


@dataclass
class Decoder:
    """Decodes the files of one data set. Those that are not Unicode share an encoding, and one note."""

    source: str
    given: str | None = None
    _legacy: str | None = None

    def __post_init__(self) -> None:
        try:
            "".encode(self.given or "utf-8")
        except (LookupError, UnicodeError):
            raise NetletError(
                f"{option('encoding')} {self.given!r} is unknown. Try utf-8, gbk, cp1252 or utf-16."
            ) from None

    def choose(self, sample: bytes) -> str:
        """The encoding of the file that `sample` is taken from."""
        if self.given:
            return self.given
        if unicode := unicode_encoding(sample):
            return unicode
        if self._legacy is None:
            words = _telling_words(sample)
            self._legacy = _legacy_encoding(words)
            word = max(words[:100], key=len).decode(self._legacy, "replace")[:20]
            note(
                self.source,
                f"the text is not UTF-8, and was read as {self._legacy}, which gives {word!r}. "
                f"If that is garbled, give {option('encoding')}.",
            )
        return self._legacy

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
            if self.given and not unicode_encoding(sample):
                likely = _legacy_encoding(_telling_words(sample))
                remedy = option("encoding", likely) if _decodes(sample, likely) and likely != encoding else remedy
            raise NetletError(
                f"it is not valid {encoding} text at line {line:,}. Correct that line, or give {remedy}."
            ) from None


def unicode_encoding(sample: bytes) -> str | None:
    """The form of Unicode that the bytes are in, if any. A stray byte does not make UTF-8 something else."""
    if is_wide(sample):
        import chardet

        return chardet.detect(sample, include_encodings=_WIDE, no_match_encoding=None)["encoding"] or "utf-8"
    if sample.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    if sample.isascii() or _decodes(sample, "utf-8"):
        return "utf-8"
    text = sample.decode("utf-8", "replace")
    bad, beyond_ascii = text.count("\ufffd"), len(text) - len(text.encode("ascii", "ignore"))
    return "utf-8" if bad * 4 <= beyond_ascii else None


def is_wide(sample: bytes) -> bool:
    """Whether the bytes may be UTF-16 or UTF-32."""
    return sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in sample[:4096]


def _decodes(sample: bytes, encoding: str) -> bool:
    try:
        sample.decode(encoding)
    except UnicodeError:
        return False
    return True


def _telling_words(sample: bytes) -> list[bytes]:
    """The distinct words that are not ASCII. Numbers, English words and repeats would drown them."""
    words = _WORD.findall(sample)
    return list(dict.fromkeys(word for word in words if not word.isascii()))[:_TELLING_WORDS]


def _legacy_encoding(words: list[bytes]) -> str:
    import chardet

    guesses = chardet.detect_all(
        b" %b " % b" ".join(words), ignore_threshold=True, include_encodings=_HANDICAPS, compat_names=False
    )
    scores = {_WESTERN: 0.0}
    for guess in guesses:
        if (name := guess["encoding"]) in _HANDICAPS:
            scores[name] = guess["confidence"] - _HANDICAPS[name]
    return max(scores, key=scores.__getitem__)


def _first_bad_line(stream: IO[bytes], encoding: str) -> int:
    try:
        lines = io.TextIOWrapper(stream, encoding, "netlet-mark")
        return next((number for number, line in enumerate(lines, 1) if _BAD_BYTE in line), 1)
    except UnicodeError:  # UTF-16 without its byte order mark
        return 1
