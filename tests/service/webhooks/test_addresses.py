"""The guard on receivers' addresses. They are only data here: nothing connects to any of them."""

import pytest

from whytree.service.webhooks.addresses import RefusedError, check_address, checked_url

REFUSED = [
    "169.254.0.1",
    "169.254.169.254",
    "fe80::1",
    "::ffff:169.254.1.1",
    "::ffff:a9fe:101",
    "::169.254.1.1",
    "64:ff9b::169.254.1.1",
    "2002:a9fe:101::",
    "100.100.100.200",
    "fd00:ec2::254",
    "fd00:ec2::23",
    "fd20:ce::254",
    "::ffff:0:a9fe:101",
    "0.0.0.0",
    "::",
    "224.0.0.1",
    "ff02::1",
]
ALLOWED = ["127.0.0.1", "::1", "10.1.2.3", "192.168.0.9", "fd12::1", "192.0.2.7", "::ffff:10.0.0.1"]


def url_of(address):
    return f"https://[{address}]:8443/a" if ":" in address else f"https://{address}:8443/a"


@pytest.mark.parametrize("address", REFUSED)
def test_an_address_is_refused_in_a_url_and_as_what_a_name_resolves_to(address):
    with pytest.raises(RefusedError, match="address"):
        check_address(address)
    with pytest.raises(RefusedError, match="address"):
        checked_url(url_of(address))


@pytest.mark.parametrize("address", ALLOWED)
def test_loopback_and_private_addresses_are_allowed(address):
    assert checked_url(url_of(address)).port == 8443


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://2851995905/", "link-local"),
        ("http://0xa9fe0101/", "link-local"),
        ("http://169.254.257/", "link-local"),
        ("http://[fe80::1%25eth0]/", "link-local"),
        ("ftp://example.invalid/", "http://"),
        ("example.invalid/hook", "http://"),
        ("http:///hook", "host"),
        ("http://me:pass@example.invalid/", "password"),
        ("http://example.invalid:99999/", "port"),
        ("http://example.invalid/\r\nHost: x", "not a URL"),
    ],
)
def test_a_url_is_refused_with_its_cause(url, cause):
    with pytest.raises(RefusedError, match=cause):
        checked_url(url)
