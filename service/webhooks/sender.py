"""One attempt at some deliveries, signed by the Standard Webhooks convention."""

import asyncio
import hmac
import socket
import ssl
import time
from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import httpx
import orjson

from whytree.service.webhooks.addresses import RefusedError, check_address, checked_url
from whytree.service.webhooks.store import SECRET_PREFIX

TIMEOUT_SECONDS = 10

trusted = cache(ssl.create_default_context)
"""The system's certificate authorities, or those in SSL_CERT_FILE. Loading them is slow."""


def send(url: str, secret: str, messages: Mapping[str, Any]) -> dict[str, str | None]:
    """POST each message, all at once. By its id: why it failed, or None if it was accepted."""

    async def send_all() -> list[str | None]:
        # A bare transport follows no redirect, uses no proxy, and does not log the URL.
        async with httpx.AsyncHTTPTransport(verify=trusted()) as transport:
            attempts = (_attempt(transport, url, secret, *pair) for pair in messages.items())
            return await asyncio.gather(*attempts)

    return dict(zip(messages, asyncio.run(send_all()), strict=True))


def signed_headers(secret: str, message_id: str, body: bytes) -> dict[str, str]:
    key, moment = b64decode(secret.removeprefix(SECRET_PREFIX)), str(int(time.time()))
    signature = hmac.digest(key, f"{message_id}.{moment}.".encode() + body, "sha256")
    return {
        "content-type": "application/json",
        "user-agent": "whytree",
        "webhook-id": message_id,
        "webhook-timestamp": moment,
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }


async def _attempt(
    transport: httpx.AsyncHTTPTransport, url: str, secret: str, message_id: str, message: Any
) -> str | None:
    body = orjson.dumps(message)
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            headers = signed_headers(secret, message_id, body)
            status = await _post(transport, checked_url(url), headers, body)
    except TimeoutError:
        return f"The receiver did not answer within {TIMEOUT_SECONDS} seconds."
    except RefusedError as error:
        return f"Nothing was sent: {error}."
    except httpx.ProtocolError:  # its message would quote the answer
        return "The receiver closed the connection, or did not answer in HTTP."
    except (httpx.TransportError, OSError) as error:
        return f"The receiver could not be reached: {str(error)[:200] or type(error).__name__}"
    if httpx.codes.is_redirect(status):
        return f"The receiver answered {status}. Redirects are not followed: give the final URL."
    return None if httpx.codes.is_success(status) else f"The receiver answered {status}."


async def _post(
    transport: httpx.AsyncHTTPTransport, url: httpx.URL, headers: dict[str, str], body: bytes
) -> int:
    """Connects to the very addresses that it checked, since a name can change between look-ups."""
    loop = asyncio.get_running_loop()
    found = await loop.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
    *others, last = addresses = [str(place[0]) for *_, place in found]
    for address in addresses:
        check_address(address)

    async def post_to(address: str) -> int:
        request = httpx.Request(
            "POST",
            url.copy_with(host=address),
            headers=headers | {"host": url.netloc.decode()},
            content=body,
            extensions={
                "sni_hostname": url.raw_host.decode(),  # the certificate is checked against it
                "timeout": {"connect": TIMEOUT_SECONDS / (len(addresses) + 1)},
            },
        )
        response = await transport.handle_async_request(request)
        await response.aclose()  # unread: it may be of any size
        return response.status_code

    for address in others:
        with suppress(httpx.ConnectError, httpx.ConnectTimeout):
            return await post_to(address)
    return await post_to(last)
