"""The commands that run the service."""

import logging.config
import os
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from whytree.service.infra.process_log import LOGGING

if TYPE_CHECKING:
    from whytree.service.infra.settings import Settings

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8000

DataDir = Annotated[
    Path | None,
    typer.Option(help="Holds the SQLite database and the first key.", show_default=".whytree"),
]


def serve(
    host: Annotated[str, typer.Option(help="0.0.0.0 accepts other machines.")] = LOOPBACK,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = DEFAULT_PORT,
    data_dir: DataDir = None,
    workers: Annotated[int, typer.Option(min=1, help="Server processes.")] = 1,
    worker: Annotated[bool, typer.Option(help="Also keep a training worker running.")] = True,
) -> None:
    """Migrate the database, start a training worker, and serve the API."""
    from whytree.service import server
    from whytree.service.cli.local_server import free_port, local_url
    from whytree.service.client.discovery import announced

    settings, port = load_settings(data_dir), free_port(host, port)
    _show_key(settings, server.prepare(settings))
    url = local_url(host, port)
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
    from whytree.service.cli.demo import start_tour
    from whytree.service.cli.local_server import free_port, local_url

    os.environ.pop("WHYTREE_DATABASE_URL", None)  # a made-up decision belongs on no real log
    try:
        chosen = free_port(LOOPBACK, DEFAULT_PORT if port is None else port)
    except OSError:
        if port is not None:
            raise
        chosen = free_port(LOOPBACK, 0)
    tour_failed = start_tour(load_settings(data_dir), local_url(LOOPBACK, chosen))
    serve(LOOPBACK, chosen, data_dir)
    raise typer.Exit(int(tour_failed.is_set()))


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

    from whytree.service.worker.process import Worker

    running = Worker(settings, supervised or new_id())
    running.start()
    stop.wait()
    running.stop()
    os._exit(0)  # an ordinary exit would wait for a job that is in the middle of its work


def migrate(data_dir: DataDir = None) -> None:
    """Bring the database up to this release's schema."""
    from whytree.service import migrate as migration

    migration.migrate(load_settings(data_dir))
    typer.echo("The database is up to date.")


def load_settings(data_dir: Path | None) -> "Settings":
    """Through the environment, so that child processes arrive at the same settings."""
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
