"""Throwaway folders and databases for the servers that a benchmark starts."""

import tempfile
from pathlib import Path

from tests.support.databases import ADMIN_KEY
from whytree.service.infra.settings import Settings


class Scratch:
    def __init__(self, root: str) -> None:
        self._root = root

    def mktemp(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=name, dir=self._root))

    def settings(self) -> Settings:
        """For a server on a new SQLite database."""
        return Settings(data_dir=self.mktemp("data"), admin_key=ADMIN_KEY)
