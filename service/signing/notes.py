"""Signed notes with Ed25519 keys, as c2sp.org/signed-note specifies them."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

KEY_NAME = "whytree"
ED25519 = b"\x01"  # the signature type

_SIGNATURE = re.compile("\N{EM DASH} ([^\\s+]+) ([A-Za-z0-9+/=]{8,})\n")
_PUBLIC_KEY = re.compile(r"([^\s+]+)\+[0-9a-f]{8}\+([A-Za-z0-9+/]{44})")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f]")


class BadNote(ValueError):
    """A note is malformed, or its signature is wrong."""


class UnknownSigner(BadNote):
    """No trusted key has signed a note."""


@dataclass(frozen=True)
class PublicKey:
    """As text it is the specification's verifier key: the name, the id and the key."""

    name: str
    raw: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _PUBLIC_KEY.fullmatch(text)
        key = cls(found[1], b64decode(found[2])[1:]) if found else None
        if key is None or str(key) != text:
            raise ValueError("give a public key as `whytree audit key` prints it")
        return key

    @property
    def id(self) -> bytes:
        return sha256(f"{self.name}\n".encode() + ED25519 + self.raw).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{b64encode(ED25519 + self.raw).decode()}"


class SigningKey:
    def __init__(self, seed: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.public = PublicKey(KEY_NAME, self._key.public_key().public_bytes_raw())

    def sign(self, text: str) -> str:
        """The note for `text`, which ends in a newline."""
        signature = b64encode(self.public.id + self._key.sign(text.encode())).decode()
        return f"{text}\n\N{EM DASH} {self.public.name} {signature}\n"


def unverified_text(note: str) -> str:
    return _split(note)[0]


def verified_text(note: str, trusted: Iterable[PublicKey]) -> str:
    """The text, if a trusted key has signed it. Signatures by other keys are ignored."""
    text, signatures = _split(note)
    known = {(key.name, key.id): key for key in trusted}
    ours = [
        (known[name, sent[:4]], sent[4:]) for name, sent in signatures if (name, sent[:4]) in known
    ]
    if not ours:
        raise UnknownSigner("it is not signed by a trusted key")
    try:
        for key, signature in ours:
            Ed25519PublicKey.from_public_bytes(key.raw).verify(signature, text.encode())
    except InvalidSignature:
        raise BadNote("its signature is wrong") from None
    return text


def _split(note: str) -> tuple[str, list[tuple[str, bytes]]]:
    text, blank, rest = note.rpartition("\n\n")
    if not blank or not rest or _CONTROL.search(note) or _SIGNATURE.sub("", rest):
        raise BadNote("it is not a signed note")
    try:
        lines = [(name, b64decode(sent, validate=True)) for name, sent in _SIGNATURE.findall(rest)]
    except ValueError:
        raise BadNote("it is not a signed note") from None
    return text + "\n", lines
