"""The one place that speaks HTTP: sending, retrying, paging, and waiting for jobs."""

import math
import random
import re
import ssl
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from itertools import count
from typing import Any, Self, TypeVar
from urllib.parse import quote
from uuid import uuid4

import httpx
from pydantic import BaseModel

from whytree.core.data.features import quoted
from whytree.core.errors import invalid_parameter
from whytree.service.client.discovery import locate
from whytree.service.client.errors import (
    ApiError,
    AuditAlarmWarning,
    JobError,
    NoAnswerError,
    json_in,
    problem_in,
)
from whytree.service.client.serialization import json_body
from whytree.service.schemas.audit import ALARM_HEADER
from whytree.service.schemas.common import Page
from whytree.service.schemas.jobs import UNFINISHED, Job

Wire = TypeVar("Wire", bound=BaseModel)
Ref = int | str
"""A version's number, or an alias."""
OnProgress = Callable[[Job], object]

LOOPBACK = ("127.0.0.1", "::1", "localhost")
NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
RATE_LIMITED = 429  # the request was not carried out
UNAVAILABLE = (502, 503, 504)  # the request may have been carried out
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 30.0
WATCHED_POLL, IDLE_POLL = 0.25, 30.0
IDEMPOTENCY_KEY = re.compile(r"(?! )[ -~]{1,255}(?<! )")


def route(*parts: object) -> str:
    """A path under /v1. Parts are escaped, so that a name cannot select another route."""
    for part in parts:
        if part in ("", ".", "..", None) or "/" in str(part):
            raise invalid_parameter(f"{part!r} is not a name or an id.")
    with _url_errors():
        return "/v1/" + "/".join(quote(str(part), safe="") for part in parts)


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def key_or_new(idempotency_key: str | None) -> str:
    return uuid4().hex if idempotency_key is None else checked_key(idempotency_key)


def checked_key(idempotency_key: object) -> str:
    """Check that a header can carry it. An id, such as a number or a UUID, goes as its text."""
    if not IDEMPOTENCY_KEY.fullmatch(key := str(idempotency_key)):
        message = (
            "An idempotency key is 1 to 255 printable ASCII characters, with no space at either "
            f"end; got {quoted(key)}. For other text, give its SHA-256 in hexadecimal."
        )
        raise invalid_parameter(message, "idempotency_key")
    return key


@dataclass
class _BodyWithCallback:
    """A request body that calls `then` once httpx has written it, and asks for more."""

    content: bytes
    then: Callable[[], None]

    def __iter__(self) -> Iterator[bytes]:
        yield self.content
        self.then()


class Connection:
    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = 120,
        retries: int = 4,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        url, key = locate(url, key)
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise invalid_parameter(f"The URL is wrong: {error}.") from None
        self.url = str(address.copy_with(userinfo=b""))
        self._timeout, self._retries = timeout, retries
        is_local = address.scheme != "https" and address.host in LOOPBACK
        self._http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {key}"},
            timeout=httpx.Timeout(timeout, connect=min(timeout, 10)),
            trust_env=not is_local,  # never send a local server's key through a proxy
            # Certificates are slow to load and plain HTTP needs none. This context trusts nobody.
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_local else True,
            transport=transport,
        )

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.url!r})"

    def request(
        self,
        method: str,
        path: str,
        json: Any = None,
        params: Mapping[str, Any] | None = None,
        *,
        content: bytes | Iterable[bytes] | None = None,
        idempotency_key: str | None = None,
        repeatable: bool = False,
        stream: bool = False,
        patient: bool = False,
        meanwhile: Callable[[], None] | None = None,
    ) -> httpx.Response:
        """Call any route. A refusal is raised as an `ApiError`.

        A request that may have been carried out is sent again only if that is harmless: if it is a
        GET, has an `idempotency_key`, or is `repeatable`. A `patient` one has no timeout.
        `meanwhile` is called each time that `json` has been sent, before the answer is awaited.
        """
        headers = {}
        if idempotency_key is not None:
            headers["Idempotency-Key"] = checked_key(idempotency_key)
        if json is not None:
            body = json_body(json)
            headers |= {"Content-Type": "application/json", "Content-Length": str(len(body))}
            content = _BodyWithCallback(body, meanwhile) if meanwhile else body
        repeatable = repeatable or method == "GET" or idempotency_key is not None
        query = {name: _in_query(value) for name, value in given(**params or {}).items()}
        timeout = httpx.Timeout(None, connect=10) if patient else self._http.timeout
        with _url_errors():
            request = self._http.build_request(
                method, path, content=content, params=query, headers=headers, timeout=timeout
            )
        with self._transport_errors():
            return self._send(request, repeatable, stream)

    def job(self, job_id: str) -> Job:
        return self._call(Job, "GET", route("jobs", job_id))

    def jobs(self, **filters: Any) -> Iterator[Job]:
        """Newest first. The filters are `model`, `kind` and `status`."""
        return self._pages(Job, route("jobs"), filters)

    def cancel(self, job_id: str) -> Job:
        return self._call(Job, "POST", route("jobs", job_id, "cancel"))

    def wait(
        self, job: Job | str, timeout: float | None = None, on_progress: OnProgress | None = None
    ) -> Job:
        """The job once it has succeeded. After a TimeoutError it is still running."""
        job = self.job(job) if isinstance(job, str) else job
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        poll = min(WATCHED_POLL if on_progress else IDLE_POLL, self._timeout / 2)
        while True:
            if on_progress:
                on_progress(job)
            if job.status == "succeeded":
                return job
            if job.status not in UNFINISHED:
                raise JobError(job)
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"The job {job.id} is still {job.status}.")
            job = self._call(Job, "GET", route("jobs", job.id), params={"wait": min(poll, left)})

    def _call(self, kind: type[Wire], method: str, path: str, json: Any = None, **how: Any) -> Wire:
        return kind.model_validate_json(json_in(self.request(method, path, json, **how), self.url))

    def _pages(
        self, kind: type[Any], path: str, filters: Mapping[str, Any] | None = None
    ) -> Iterator[Any]:
        """Each page is fetched when its first item is wanted."""
        params = dict(filters or {})
        while True:
            page = self._call(Page[kind], "GET", path, params=params)  # type: ignore[valid-type]
            yield from page.items
            if page.next is None:
                return
            params["cursor"] = page.next

    def _stream(self, path: str, params: Mapping[str, Any] | None = None) -> Iterator[bytes]:
        response = self.request("GET", path, params=params, stream=True)
        with closing(response), self._transport_errors():
            yield from response.iter_bytes()

    def _send(self, request: httpx.Request, repeatable: bool, stream: bool) -> httpx.Response:
        retryable = (RATE_LIMITED, *UNAVAILABLE) if repeatable else (RATE_LIMITED,)
        for attempt in count():
            is_last, retry_after = attempt >= self._retries, ""
            try:
                response = self._http.send(request, stream=stream)
            except httpx.TransportError as error:
                if is_last or not (repeatable or isinstance(error, NOT_SENT)):
                    raise
            else:
                if alarm := response.headers.get(ALARM_HEADER):
                    warnings.warn(alarm, AuditAlarmWarning, stacklevel=1)
                if response.is_success:
                    break
                response.read()
                if is_last or response.status_code not in retryable:
                    raise ApiError(problem_in(response, self.url))
                retry_after = response.headers.get("retry-after", "")
            pause = int(retry_after) if retry_after.isdecimal() else FIRST_PAUSE * 2**attempt
            time.sleep(min(pause, LONGEST_PAUSE) * random.uniform(1, 1.25))
        return response

    @contextmanager
    def _transport_errors(self) -> Iterator[None]:
        try:
            yield
        except NOT_SENT as error:
            message = f"No answer from {self.url} ({error}). Is the server running there?"
            raise NoAnswerError(message) from error
        except httpx.RequestError as error:
            message = f"No answer from {self.url} ({error!r}). It may have carried out the request."
            raise NoAnswerError(message) from error


@contextmanager
def _url_errors() -> Iterator[None]:
    try:
        yield
    except (UnicodeEncodeError, httpx.InvalidURL) as error:
        message = f"A name, an id or a filter cannot go in a URL: {error}."
        raise invalid_parameter(message) from None


def _in_query(value: Any) -> Any:
    return value.isoformat() if isinstance(value, date) else value
