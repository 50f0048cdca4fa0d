"""Takes an upload off the wire into a file that has no name, so that a crash leaves nothing."""

import errno
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import TemporaryFile
from typing import IO

import anyio
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect, Request

from whytree.core.export.wording import printable
from whytree.service.datasets.uploads import disk_full
from whytree.service.http.bodies import cut_short
from whytree.service.http.guards import is_multipart
from whytree.service.schemas.problem import Problem

WRITE_BYTES = 1 << 20
READERS = 2  # files that are read at once; the others wait on disk


class Uploads:
    """The uploads under way in one server process."""

    def __init__(self, most: int) -> None:
        self.readers = anyio.CapacityLimiter(READERS)
        self._most = most
        self._under_way = 0

    @asynccontextmanager
    async def receive(self, request: Request) -> AsyncIterator[IO[bytes]]:
        if self._under_way >= self._most:
            detail = f"{self._most} uploads are under way (WHYTREE_LIMITS__UPLOADS). Retry soon."
            raise Problem(429, "too_many_uploads", detail, limit="uploads")
        self._under_way += 1
        try:
            async with (_form_file if is_multipart(request) else _body_file)(request) as file:
                yield file
        except ClientDisconnect:
            raise cut_short() from None
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise disk_full() from None
        finally:
            self._under_way -= 1


async def file_name(request: Request) -> str:
    """Of a file that has been received. It is empty if the file had none."""
    upload = (await request.form()).get("file") if is_multipart(request) else None
    name = upload.filename if isinstance(upload, UploadFile) else None
    return printable(name or "").strip()


@asynccontextmanager
async def _body_file(request: Request) -> AsyncIterator[IO[bytes]]:
    with TemporaryFile() as file:
        waiting = bytearray()
        async for part in request.stream():
            waiting += part
            if len(waiting) >= WRITE_BYTES:
                await run_in_threadpool(file.write, waiting)
                waiting.clear()
        await run_in_threadpool(file.write, waiting)
        yield file


@asynccontextmanager
async def _form_file(request: Request) -> AsyncIterator[IO[bytes]]:
    async with request.form(max_files=1, max_fields=20) as form:
        upload = form.get("file")
        if not isinstance(upload, UploadFile) or len(form) > 1:
            detail = (
                f"The form has the parts {list(form)}. Send one part, a file named 'file' "
                "(curl -F file=@loans.csv), and put the name and options in the query string."
            )
            raise Problem(422, "bad_form", detail)
        yield upload.file
