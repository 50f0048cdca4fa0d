"""From bytes to text: format detection, decompression and character encodings."""

import gzip
import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from tempfile import TemporaryFile
from typing import IO
from zlib import error as ZlibError

import chardet
from chardet import EncodingEra

from whytree.core.errors import DataError
from whytree.core.notices import Notice
from whytree.service.datasets.reading.raw_table import check_expansion
from whytree.service.infra.limits import MIB, Limits
from whytree.service.schemas.datasets import FileFormat

GZIP = b"\x1f\x8b"
SIGNATURES: dict[bytes, FileFormat] = {
    rb"PAR1": "parquet",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "xlsx",  # one library reads the older workbooks too
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": "stata",
    rb"\x00{12}\xc2\xea\x81\x60": "sas",
    rb"HEADER RECORD\*{7}LIB": "xport",
    rb"\$FL[23]": "spss",
}
JSON_START = re.compile(r'(?:\s*+(?:#|//|```).*+)*+\s*(\{\s*["}]|\[\s*[{\[\]])')
ARFF_START = re.compile(r"(?:\s*+%.*+)*+\s*@relation\s", re.IGNORECASE)
DETECTED_BYTES = 16 * MIB


def size_of(file: IO[bytes]) -> int:
    return file.seek(0, os.SEEK_END)


def _first_bytes(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read(32)


def binary_format(file: IO[bytes]) -> FileFormat | None:
    start = _first_bytes(file)
    return next((name for mark, name in SIGNATURES.items() if re.match(mark, start)), None)


def can_expand(file: IO[bytes]) -> bool:
    return _first_bytes(file).startswith(GZIP) or binary_format(file) is not None


def text_format(text: IO[str]) -> FileFormat:
    text.seek(0)
    head = text.read(MIB // 4)
    return "json" if JSON_START.match(head) else "arff" if ARFF_START.match(head) else "csv"


@contextmanager
def decompressed(file: IO[bytes], limits: Limits) -> Iterator[IO[bytes]]:
    is_packed = _first_bytes(file).startswith(GZIP)
    file.seek(0)
    if not is_packed:
        yield file
        return
    with TemporaryFile() as plain, gzip.open(file) as stream:
        try:
            while chunk := stream.read(MIB):
                check_expansion(file.tell(), plain.tell() + len(chunk), limits)
                plain.write(chunk)
        except (gzip.BadGzipFile, EOFError, ZlibError) as error:
            raise unreadable("gzip file", error) from None
        yield plain


# Without the DOS, Mac, mainframe and Baltic code pages, which it often prefers to the Western one.
_detect = partial(
    chardet.detect,
    encoding_era=EncodingEra.MODERN_WEB,
    exclude_encodings=("cp1257",),
    max_bytes=DETECTED_BYTES,
)
_ACCENTED_WORD = re.compile(r"\w{0,20}[^\0-\x7f]\w{0,20}")


@contextmanager
def decoded(file: IO[bytes], declared: str | None, notices: list[Notice]) -> Iterator[IO[str]]:
    """The file as text, with every kind of line end as a newline."""
    file.seek(0)
    head = b"" if declared else file.read(DETECTED_BYTES + 1)
    encoding = declared or _detect(head)["encoding"]
    if encoding is None:
        raise _not_text("text")
    if not (declared or encoding.lower().startswith(("utf-8", "utf-16", "utf-32", "ascii"))):
        accented = (line for line in io.BytesIO(head) if not line.isascii())
        lines = b" ".join(islice(accented, 20))[: MIB // 16]
        words = dict.fromkeys(_ACCENTED_WORD.findall(lines.decode(encoding, "replace")))
        shown = ", ".join(islice(words, 5)) or "no accents"
        message = (
            f"The text was read as {encoding}, which gives {shown}. "
            "If letters look wrong, give its `encoding`, such as cp1252, cp1250 or gbk."
        )
        notices.append(Notice(code="encoding", message=message))
    file.seek(0)
    try:
        is_utf8 = encoding.lower() in ("utf-8", "utf8", "ascii")  # ASCII is a part of it
        text = io.TextIOWrapper(file, "utf-8-sig" if is_utf8 else encoding)
    except (LookupError, ValueError):
        message = f"There is no text encoding named {encoding!r}. Try `encoding=cp1252`."
        raise DataError(message, "bad_option") from None
    try:
        with with_encoding_hint(notices):
            yield text
    except UnicodeError:
        raise _not_text(f"{encoding} text throughout") from None
    finally:
        text.detach()


@contextmanager
def with_encoding_hint(notices: Iterable[Notice]) -> Iterator[None]:
    """Add a guessed encoding to any error, as a wrong guess may be the cause."""
    try:
        yield
    except DataError as error:
        guesses = [notice.message for notice in notices if notice.code == "encoding"]
        if not guesses:
            raise
        raise DataError(f"{error.message} {guesses[0]}", error.code, error.feature) from None


def _not_text(what: str) -> DataError:
    message = (
        f"The file is not {what}. If it is text, give its `encoding`, such as utf-8 or cp1252. "
        "The other formats that can be read are xlsx, Parquet, Stata, SAS, SPSS and gzip."
    )
    return DataError(message, "bad_encoding")


def unreadable(what: str, cause: BaseException) -> DataError:
    reason = str(cause).partition("\n")[0][:200]
    message = f"This {what} is damaged or cut short, or is not one ({reason}). Save it again."
    return DataError(message, "unreadable_file")
