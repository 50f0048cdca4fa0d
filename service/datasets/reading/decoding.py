"""From bytes to text: format detection, decompression and character encodings."""

import gzip
import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryFile
from typing import IO
from zlib import error as ZlibError

import chardet

from whytree.core.errors import DataError
from whytree.core.notices import Notice
from whytree.service.datasets.reading.raw_table import check_expansion
from whytree.service.infra.limits import MIB, Limits
from whytree.service.schemas.datasets import FileFormat

GZIP = b"\x1f\x8b"
SIGNATURES: dict[bytes, FileFormat] = {
    b"PAR1": "parquet",
    b"PK\x03\x04": "xlsx",
    b"\xd0\xcf\x11\xe0": "xlsx",  # the older workbook format, which the same library reads
}
JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\[\]])')

SAMPLE_BYTES = 64 << 10
# A few accented letters cannot tell one code page from another, so only one is offered.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def size_of(file: IO[bytes]) -> int:
    return file.seek(0, os.SEEK_END)


def _first_bytes(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read(4)


def binary_format(file: IO[bytes]) -> FileFormat | None:
    return SIGNATURES.get(_first_bytes(file))


def can_expand(file: IO[bytes]) -> bool:
    return _first_bytes(file).startswith((GZIP, *SIGNATURES))


def text_format(text: IO[str]) -> FileFormat:
    text.seek(0)
    return "json" if JSON_START.match(text.read(1000)) else "csv"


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


@contextmanager
def decoded(file: IO[bytes], declared: str | None, notices: list[Notice]) -> Iterator[IO[str]]:
    """The file as text, with every kind of line end as a newline."""
    encoding = declared or _detect_encoding(file, notices)
    file.seek(0)
    try:
        is_utf8 = encoding.lower() in ("utf-8", "utf8")
        text = io.TextIOWrapper(file, "utf-8-sig" if is_utf8 else encoding)
    except (LookupError, ValueError):
        message = f"There is no text encoding named {encoding!r}. Try `encoding=cp1252`."
        raise DataError(message, "bad_option") from None
    try:
        with with_encoding_hint(notices):
            yield text
    except UnicodeError:
        message = (
            f"The file is not {encoding} text throughout. If it is text, save it as UTF-8 or give "
            "its `encoding`. Other formats that can be read are xlsx, Parquet and gzip."
        )
        raise DataError(message, "bad_encoding") from None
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


def _detect_encoding(file: IO[bytes], notices: list[Notice]) -> str:
    file.seek(0)
    head = file.read(SAMPLE_BYTES)
    file.seek(0)
    chunks = iter(partial(file.read, SAMPLE_BYTES), b"")
    sample = next((chunk + file.read(4) for chunk in chunks if not chunk.isascii()), head)
    encoding = chardet.detect(sample, include_encodings=ENCODINGS)["encoding"] or "utf-8"
    if not encoding.lower().startswith(("utf", "ascii")):
        message = (
            f"The text is not Unicode, and was read as {encoding}, the code page of Western "
            "Europe. For any other, give its `encoding`, such as cp1250, cp1251 or gbk."
        )
        notices.append(Notice(code="encoding", message=message))
    return encoding


def unreadable(what: str, cause: BaseException) -> DataError:
    reason = str(cause).partition("\n")[0][:200]
    message = f"This {what} is damaged or cut short, or is not one ({reason}). Save it again."
    return DataError(message, "unreadable_file")
