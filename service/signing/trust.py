"""What is kept outside the database: the signing key, the trusted keys and the last checkpoint.

Processes may share a data folder, so each file is replaced whole, under a lock on the folder.
"""

import fcntl
import logging
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile

from whytree.service.infra.settings import Settings
from whytree.service.log.integrity import Fault
from whytree.service.schemas.problem import Problem
from whytree.service.signing.checkpoint import Checkpoint
from whytree.service.signing.notes import PublicKey, SigningKey

logger = logging.getLogger("whytree.audit")

SEED_BYTES = 32


class Trust:
    """Files are read each time, so that a rotation reaches the processes that are running."""

    def __init__(self, settings: Settings, also: Iterable[PublicKey] = ()) -> None:
        self._settings = settings
        self._folder = settings.data_dir
        self._key_file = self._folder / "signing.key"
        self._trusted_file = self._folder / "trusted.keys"
        self._given = {*also, *_public_keys(settings.trusted_keys or "", "WHYTREE_TRUSTED_KEYS")}
        self._unsaved_seed: str | None = None

    def signing_key(self) -> SigningKey:
        """Made if there is none. The folder remembers its public half, for after a rotation."""
        key = self.existing_key()
        if key is None or key.public not in self._remembered():
            try:
                with self._locked():
                    if self.existing_key() is None:
                        _replace(self._key_file, secrets.token_hex(SEED_BYTES) + "\n")
                    key = self.existing_key()
                    assert key
                    self._remember({*self._remembered(), key.public})
            except OSError:
                key = key or self._unsaved_key()
        return key

    def share_unsaved_key(self) -> None:
        """Before child processes start: they cannot find in a file what could not be saved."""
        self.signing_key()
        if self._unsaved_seed:
            os.environ["WHYTREE_SIGNING_KEY"] = self._unsaved_seed

    def trusted_keys(self) -> set[PublicKey]:
        """It makes nothing, and needs no right to read the signing key."""
        keys = self._given | self._remembered()
        with suppress(PermissionError):
            keys |= {key.public} if (key := self.existing_key()) else set()
        return keys

    def rotate(self, distrust_earlier: bool) -> None:
        if self._settings.signing_key is not None:
            detail = (
                "The key comes from WHYTREE_SIGNING_KEY. To rotate it, set another and restart."
            )
            raise Problem(409, "key_from_setting", detail)
        seed = secrets.token_bytes(SEED_BYTES)
        with self._locked():
            own = {key.public} if (key := self.existing_key()) else set()
            earlier = set() if distrust_earlier else self._remembered() | own
            self._remember({*earlier, SigningKey(seed).public})
            _replace(self._key_file, seed.hex() + "\n")

    def kept(self, log: str | None) -> list[Checkpoint]:
        """The last checkpoint of the database at this address, and of this log at any other.

        So neither a log that is new from its first record nor a move to another host escapes it.
        """
        found = []
        for path in self._checkpoint_file.parent.glob("*.txt"):
            is_own = path == self._checkpoint_file
            if (checkpoint := _read_checkpoint(path)) and (is_own or checkpoint.log == log):
                found.append(checkpoint)
            elif is_own:
                raise Fault(1, f"The data folder's checkpoint, {path.name}, cannot be read.")
        return found

    def keep(self, checkpoint: Checkpoint) -> None:
        """Unless another process has kept a later one. Raises OSError if it cannot."""
        with self._locked():
            earlier = _read_checkpoint(self._checkpoint_file)
            if earlier is None or (earlier.rank <= checkpoint.rank and earlier != checkpoint):
                self._checkpoint_file.parent.mkdir(mode=0o700, exist_ok=True)
                _replace(self._checkpoint_file, checkpoint.note)

    @property
    def _checkpoint_file(self) -> Path:
        """The folder's own database has the same name wherever the folder is moved."""
        url, name = self._settings.url, "whytree.db"
        if self._settings.database_url is not None:
            place = [url.query.get(option) for option in ("host", "port", "options")]
            address = repr([url.host, url.port, url.database, url.username, *place])
            name = sha256(address.encode()).hexdigest()[:16]
        return self._folder / "checkpoints" / f"{name}.txt"

    def existing_key(self) -> SigningKey | None:
        if self._settings.signing_key is not None:
            return SigningKey(bytes.fromhex(self._settings.signing_key.get_secret_value()))
        try:
            seed = self._unsaved_seed or self._key_file.read_text()
            return SigningKey(bytes.fromhex(seed))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except ValueError:
            detail = f"{self._key_file} must hold 64 hex digits. Restore it, or remove it."
            raise Problem(500, "bad_signing_key", detail) from None

    def _unsaved_key(self) -> SigningKey:
        self._unsaved_seed = secrets.token_hex(SEED_BYTES)
        key = SigningKey(bytes.fromhex(self._unsaved_seed))
        logger.warning(
            "%s cannot be written, so checkpoints are signed by a key that ends with this "
            "process: %s. Set WHYTREE_SIGNING_KEY.",
            self._folder,
            key.public,
        )
        return key

    def _remembered(self) -> set[PublicKey]:
        try:
            return _public_keys(self._trusted_file.read_text(), str(self._trusted_file))
        except (FileNotFoundError, NotADirectoryError):
            return set()

    def _remember(self, keys: set[PublicKey]) -> None:
        _replace(self._trusted_file, "".join(sorted(f"{key}\n" for key in keys)))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)


def _public_keys(text: str, source: str) -> set[PublicKey]:
    try:
        return set(map(PublicKey.parse, text.replace(",", " ").split()))
    except ValueError as error:
        raise Problem(422, "bad_public_key", f"{source}: {error}.") from None


def _read_checkpoint(path: Path) -> Checkpoint | None:
    try:
        return Checkpoint.unverified(path.read_bytes().decode())
    except (FileNotFoundError, ValueError):
        return None


def _replace(path: Path, text: str) -> None:
    """The file is its owner's alone, and a crash leaves the old text or the new."""
    with NamedTemporaryFile(dir=path.parent, prefix=".", delete=False) as file:
        try:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
            os.replace(file.name, path)
        except OSError:
            os.unlink(file.name)
            raise
