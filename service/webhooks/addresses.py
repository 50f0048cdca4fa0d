"""Where a webhook may be sent. Loopback and private networks are allowed: receivers live there."""

import socket
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx

# Cloud machines ask these for their credentials, as they do link-local addresses.
_METADATA = ("100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::/112", "fd20:ce::254")
_END_IN_IPV4 = ("::ffff:0:0/96", "::ffff:0:0:0/96", "::/96", "64:ff9b::/96", "64:ff9b:1::/48")


class RefusedError(ValueError):
    """Its message says why, and does not quote the URL, which may hold a token."""


def checked_url(text: str) -> httpx.URL:
    """Looks no name up. `check_address` must see whatever one resolves to, at each delivery."""
    try:
        url = httpx.URL(text)
    except (httpx.InvalidURL, ValueError):
        raise RefusedError("it is not a URL") from None
    if url.scheme not in ("http", "https") or not url.raw_host:
        raise RefusedError("it must begin with http:// or https://, and then a host")
    if url.userinfo:
        raise RefusedError("it may not hold a user or a password: check the signature instead")
    if url.port is not None and not 0 < url.port < 2**16:
        raise RefusedError("its port must be from 1 to 65535")
    with suppress(socket.gaierror):  # the system also reads hexadecimal and other forms as numbers
        host = url.raw_host.partition(b"%")[0]
        for *_, (address, *_) in socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST):
            check_address(str(address))
    return url


def check_address(text: str) -> None:
    for each in _meanings(ip_address(text.partition("%")[0])):
        if each.is_link_local or _is_in(each, _METADATA):
            raise RefusedError(f"{each} is a link-local or cloud metadata address")
        if each.is_multicast or each.is_unspecified:
            raise RefusedError(f"{each} is not the address of one receiver")


def _is_in(address: IPv4Address | IPv6Address, networks: tuple[str, ...]) -> bool:
    return any(address in ip_network(network) for network in networks)


def _meanings(address: IPv4Address | IPv6Address) -> Iterator[IPv4Address | IPv6Address]:
    """The address, and any IPv4 address that it carries."""
    yield address
    if isinstance(address, IPv6Address):
        yield from filter(None, (address.sixtofour, *(address.teredo or ())))
        if _is_in(address, _END_IN_IPV4):
            yield IPv4Address(address.packed[-4:])
