"""The commands that run the service, or work on its database directly."""

import logging.config
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from whytree.service.cli import display
from whytree.service.cli.output import destination
from whytree.service.infra.process_log import LOGGING
from whytree.service.infra.startup import lasting_imports
from whytree.service.schemas.problem import Problem

if TYPE_CHECKING:
    from whytree.service.infra.database import Database
    from whytree.service.infra.settings import Settings

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8000
DataDir = Annotated[
    Path | None,
    typer.Option(help="Holds the SQLite database and the keys.", show_default=".whytree"),
]


def serve(
    host: Annotated[str, typer.Option(help="0.0.0.0 accepts other machines.")] = LOOPBACK,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = DEFAULT_PORT,
    data_dir: DataDir = None,
    workers: Annotated[int, typer.Option(min=1, help="Server processes.")] = 1,
    worker: Annotated[bool, typer.Option(help="Also keep a training worker running.")] = True,
) -> None:
    """Migrate the database, start a training worker, and serve the API."""
    with lasting_imports():
        from whytree.service import server
        from whytree.service.client.discovery import announced

    settings, port = load_settings(data_dir), _free_port(host, port)
    _show_key(settings, server.prepare(settings))
    url = _local_url(host, port)
    typer.echo(f"whytree is starting on {url}. The API is described at {url}/docs.")
    with announced(settings.data_dir, url):
        server.serve(settings, host, port, workers, worker)


def demo(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, show_default="8000, or else a free one")
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """Train on the German credit table, show a decision, and keep serving."""
    from whytree.service.cli.demo import start_demo

    os.environ.pop("WHYTREE_DATABASE_URL", None)  # keep the demo's decision off a real log
    try:
        chosen = _free_port(LOOPBACK, DEFAULT_PORT if port is None else port)
    except OSError:
        if port is not None:
            raise
        chosen = _free_port(LOOPBACK, 0)
    failed = start_demo(load_settings(data_dir), _local_url(LOOPBACK, chosen))
    serve(LOOPBACK, chosen, data_dir)
    raise typer.Exit(int(failed.is_set()))


def worker(
    data_dir: DataDir = None,
    supervised: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run training jobs and schedules, at low priority. Start as many as you like."""
    from whytree.service.infra.ids import new_id
    from whytree.service.migrate import migrate

    settings = load_settings(data_dir)
    logging.config.dictConfig(LOGGING)
    # Before any library starts a thread: on Linux each thread has a priority of its own.
    os.nice(settings.worker_niceness)
    stop = _stop_event(is_supervised=supervised is not None)
    if supervised is None:
        migrate(settings)

    with lasting_imports():
        from whytree.service.worker.process import Worker

    running = Worker(settings, supervised or new_id())
    running.start()
    # A signal may land on any thread, and its handler runs only once this one wakes.
    while not stop.wait(0.2):
        pass
    running.stop()
    os._exit(0)  # an ordinary exit would wait for a job that is in the middle of its work


def migrate(data_dir: DataDir = None) -> None:
    """Bring the database up to this release's schema."""
    from whytree.service import migrate as migration

    migration.migrate(load_settings(data_dir))
    typer.echo("The database is up to date.")


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The new file.")],
    data_dir: DataDir = None,
) -> None:
    """Copy the whole database into a file that only you can read. Servers may keep running."""
    from whytree.service.infra.backup import back_up
    from whytree.service.log import audit_log

    with existing_database(data_dir) as db:
        with db.read() as conn:
            head = audit_log.head(conn)
        if file.exists():  # it could be the database, or the last good backup
            raise typer.BadParameter("it exists already. Give a new name", param_hint="FILE")
        if not os.access(file.resolve().parent, os.W_OK):
            raise typer.BadParameter("its folder is missing or read-only", param_hint="FILE")
        with destination(file, private=True) as partial:
            os.fchmod(partial.fileno(), 0o600)
            back_up(db, partial)
    _flush_folder(file.resolve().parent)
    display.say(
        f"The backup is in {file}.\nVerify a restore with: --receipt {head.seq}:{head.hash}"
    )


def _flush_folder(folder: Path) -> None:
    """Make the new file's directory entry survive a power failure."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def existing_database(data_dir: Path | None) -> Iterator["Database"]:
    """Open the database without creating it: an empty one at a wrong path would verify."""
    from sqlalchemy import inspect

    from whytree.service.infra.database import Database
    from whytree.service.log.tables import records

    url = (settings := load_settings(data_dir)).url
    remedy = "Give --data-dir, or set WHYTREE_DATABASE_URL or WHYTREE_URL."
    missing = Problem(404, "no_log", f"There is no audit log in {url.database}. {remedy}")
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").exists():
        raise missing
    with closing(Database(settings)) as db:
        if not inspect(db.reader).has_table(records.name):
            raise missing
        yield db


def _local_url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _free_port(host: str, port: int) -> int:
    """`port` if a server can listen on it. For 0, any free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise OSError(f"Cannot listen on {host}:{port}: {reason}. See --host and --port.") from None


def load_settings(data_dir: Path | None) -> "Settings":
    """The folder is put in the environment, so that child processes get the same settings."""
    from whytree.service.infra.settings import Settings

    if data_dir is not None:
        os.environ["WHYTREE_DATA_DIR"] = str(data_dir)
    return Settings()


def _show_key(settings: "Settings", new_key: str | None) -> None:
    from whytree.service.auth.bootstrap import key_path

    path = key_path(settings.data_dir).resolve()
    if new_key is not None and sys.stdout.isatty():
        typer.echo(f"Your admin key is {new_key}\nIt is kept in {path}.")
    elif settings.admin_key is None and path.exists():
        typer.echo(f"The admin key is in {path}.")


def _stop_event(is_supervised: bool) -> threading.Event:
    """Set by a signal, or when the supervising server closes our input."""
    stop = threading.Event()

    def watch_input() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    if is_supervised:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches us too; the server goes first
        threading.Thread(target=watch_input, daemon=True).start()
    return stop
