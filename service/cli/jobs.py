"""`whytree jobs`, and the progress bar of every command that waits for a job."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from whytree.service.cli import display
from whytree.service.cli.options import Json, Limit, with_client

if TYPE_CHECKING:
    from whytree.service.client import Client
    from whytree.service.client.connection import OnProgress
    from whytree.service.schemas.jobs import Job

app = typer.Typer(help="List, await and cancel jobs.", no_args_is_help=True)

JobId = Annotated[str, typer.Argument(metavar="JOB")]


@app.command("list")
@with_client
def list_jobs(
    client: "Client",
    model: Annotated[str | None, typer.Option(help="Only this model's.")] = None,
    limit: Limit = 20,
    as_json: Json = False,
) -> None:
    """List jobs, newest first."""
    display.show_list(
        islice(client.jobs(model=model), limit), as_json, "id kind model status version created_at"
    )


@app.command()
@with_client
def wait(client: "Client", job_id: JobId, as_json: Json = False) -> None:
    """Wait for a job to end."""
    with watching() as watch:
        job = client.wait(job_id, on_progress=watch)
    made = f" It made version {job.version} of {job.model}." if job.version else ""
    display.show(job, as_json, f"The job succeeded.{made}")


@app.command()
@with_client
def cancel(client: "Client", job_id: JobId, as_json: Json = False) -> None:
    """Stop a job."""
    job = client.cancel(job_id)
    display.show(job, as_json, f"The job is {job.status}.")


@contextmanager
def watching(cancelling: "Client | None" = None) -> Iterator["OnProgress"]:
    """Shows a job's progress. With a client, Ctrl-C cancels the job, so that it cannot promote."""
    unfinished: list[str] = []

    def watch(job: "Job") -> None:
        unfinished[:] = [job.id] if job.finished_at is None else []
        if job.status == "queued":
            advance("Waiting for a worker", 0)
        elif job.status == "running":
            advance((job.stage or "starting").capitalize(), job.progress)

    try:
        with display.progress() as advance:
            yield watch
    except KeyboardInterrupt:
        if cancelling and unfinished:
            display.print_err(f"The job is {cancelling.cancel(unfinished[0]).status}.")
        raise
