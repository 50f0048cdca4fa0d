"""PostgreSQL's own programs, for tests that need a server to themselves."""

import glob
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.processes import free_port


def program(name):
    """Debian keeps the server's programs off the PATH."""
    installed = sorted(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"))
    return installed[-1] if installed else shutil.which(name) or pytest.skip(f"no {name} here")


class OwnPostgres:
    """A server on loopback that the test may crash. It is removed with its `with` block."""

    def __init__(self):
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"

    def __enter__(self):
        initdb = program("initdb")
        self._folder = Path(tempfile.mkdtemp())
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run(initdb, "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        if (self._folder / "data" / "postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self._port} -c listen_addresses=127.0.0.1 -k ''"
        self._run(program("pg_ctl"), "start", "--wait", "--log=log", "-o", options)

    def crash(self):
        self._run(program("pg_ctl"), "stop", "--wait", "--mode=immediate")

    def _run(self, *command):
        options = {"cwd": self._folder, "user": self._user, "stdout": subprocess.DEVNULL}
        subprocess.run([*command, "--pgdata=data"], check=True, **options)
