"""PostgreSQL's own programs, for tests that need a server to themselves."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import make_url

from tests.support.api import eventually
from tests.support.processes import free_port

USER = "postgres" if os.geteuid() == 0 else None  # these programs refuse to run as root


def program(name):
    """Debian keeps the server's programs off the PATH."""
    installed = sorted(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"))
    return installed[-1] if installed else shutil.which(name) or pytest.skip(f"no {name} here")


class OwnPostgres:
    """A server on loopback that the test may crash. It is removed with its `with` block."""

    def __init__(self):
        self._port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self._port}/postgres"

    def __enter__(self):
        initdb = program("initdb")
        self._folder = Path(tempfile.mkdtemp())
        if USER:
            shutil.chown(self._folder, USER)
        self._run(initdb, "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync")
        self.start()
        self.socket_folder = str(self._folder)
        return self

    def __exit__(self, *_):
        if (self._folder / "data" / "postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self._port} -c listen_addresses=127.0.0.1 -k {self._folder}"
        self._run(program("pg_ctl"), "start", "--wait", "--log=log", "-o", options)

    def crash(self):
        self._run(program("pg_ctl"), "stop", "--wait", "--mode=immediate")

    def execute(self, statement):
        with psycopg.connect(self.url, autocommit=True) as conn:
            cursor = conn.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def configure(self, name, value):
        self.execute(f"ALTER SYSTEM SET {name} = '{value}'")
        self.execute("SELECT pg_reload_conf()")
        eventually(lambda: self.execute(f"SHOW {name}") == [(value,)])

    def back_up(self):
        options = ("--dbname", self.url, "--checkpoint=fast", "--no-sync")
        self._run(program("pg_basebackup"), *options, folder="backup")

    def fail_over(self):
        """The backup takes the server's place, at the same address."""
        self.crash()
        shutil.rmtree(self._folder / "data")
        (self._folder / "backup").rename(self._folder / "data")
        self.start()

    @contextmanager
    def frozen(self):
        """Its connections stay open, and nothing answers on them."""
        first = int((self._folder / "data" / "postmaster.pid").read_text().split()[0])
        os.kill(first, signal.SIGSTOP)
        children = subprocess.check_output(["pgrep", "-P", str(first)]).split()
        try:
            _signal_all(children, signal.SIGSTOP)
            yield
        finally:
            _signal_all([*children, first], signal.SIGCONT)

    def _run(self, *command, folder="data"):
        options = {"cwd": self._folder, "user": USER, "stdout": subprocess.DEVNULL}
        subprocess.run([*command, f"--pgdata={folder}"], check=True, **options)


def _signal_all(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(int(pid), number)


@contextmanager
def pgbouncer(url):
    """The URL of a pooler in transaction mode, which lends each transaction its next session."""
    url, port = make_url(url), free_port()
    password = f"password={url.password}" if url.password else ""
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as file:
        file.write(
            f"[databases]\n* = host={url.host} port={url.port or 5432} user={url.username} "
            f"{password}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n"
            "unix_socket_dir =\nauth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
        )
        file.flush()
        if USER:
            shutil.chown(file.name, USER)

        def is_listening():
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return True

        with subprocess.Popen([program("pgbouncer"), "-q", file.name], user=USER) as process:
            try:
                eventually(is_listening)
                yield url.set(host="127.0.0.1", port=port).render_as_string(False)
            finally:
                process.kill()
