"""A client for tests, and the API served over real HTTP from a thread of the test process."""

import asyncio
import socket
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager

import httpx
import uvicorn
from sqlalchemy import select

from tests.support.databases import ADMIN_KEY
from whytree.service.app import create_app
from whytree.service.http.protocol import http_protocol
from whytree.service.jobs.tables import jobs


def eventually(condition, seconds=60):
    """The first true value of `condition()`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    pause = 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause := min(pause * 1.5, 0.1))
    return value


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def body_of(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refusal(response, status, code):
    """The problem document of a response that has to be this refusal."""
    problem = body_of(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert problem["code"] == code, problem
    return problem


class Api(httpx.Client):
    """Sends the admin key. If `service` is set, the server is in this process and has no worker."""

    def __init__(self, url, service=None, key=ADMIN_KEY):
        # verify=False only skips loading certificates, which plain HTTP never needs.
        super().__init__(
            base_url=url, headers=bearer(key), timeout=120, verify=False, trust_env=False
        )
        self.url, self.service = str(url).rstrip("/"), service

    def key(self, *scopes, name=None, **fields):
        """The headers of a new key."""
        request = {"name": name or "-".join(scopes), "scopes": scopes, **fields}
        return bearer(body_of(self.post("/v1/keys", json=request), 201)["key"])

    def audit_head(self):
        return body_of(self.get("/v1/audit/head"))

    def upload(self, table, name=None):
        """Store a polars frame or a file's bytes, and return the dataset's id."""
        content = table if isinstance(table, bytes) else table.write_csv().encode()
        params = {"name": name} if name else {}
        return body_of(self.post("/v1/datasets", params=params, content=content), 201)["id"]

    def finish(self, submitted):
        """The ended job, given the response that submitted it."""
        job_id = body_of(submitted, 202)["id"]
        if self.service is not None:
            self.run_jobs()
        return body_of(self.get(f"/v1/jobs/{job_id}", params={"wait": 110}))

    def train(self, model, route="jobs", **request):
        job = self.finish(self.post(f"/v1/models/{model}/{route}", json=request))
        assert job["status"] == "succeeded", job
        return job

    def run_jobs(self):
        """Do here and now what a worker would do with the jobs that wait."""
        from whytree.service.worker.runner import run_job

        with self.service.db.read() as conn:
            waiting = conn.scalars(select(jobs.c.id).filter_by(status="queued")).all()
        for job_id in sorted(waiting):
            run_job(self.service.db, self.service.settings.limits, job_id, "tests")


class PromptServer(uvicorn.Server):
    """Stops as soon as `stop` has a result. uvicorn's own looks only ten times a second."""

    def __init__(self, config):
        super().__init__(config)
        self.stop = Future()

    async def main_loop(self):
        await self.on_tick(0)  # sets the default headers
        await asyncio.wrap_future(self.stop)


@contextmanager
def serving(settings):
    """An `Api` for a server on these settings. It costs a fraction of a second."""
    app = create_app(settings)
    options = {"log_config": None, "access_log": False, "ws": "none"}
    server = PromptServer(uvicorn.Config(app, http=http_protocol(settings.limits), **options))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener.dup()],), daemon=True)
        thread.start()
        try:
            eventually(lambda: server.started or not thread.is_alive())
            assert server.started
            with Api(url, app.api.state.service) as api:
                yield api
        finally:
            server.stop.set_result(None)
            thread.join()


@contextmanager
def working_server(backend):
    """An `Api` on a new database, with a thread in the part of the worker."""
    with backend.database() as settings, serving(settings) as api:
        stop = threading.Event()

        def work():
            while not stop.wait(0.02):
                api.run_jobs()

        worker = threading.Thread(target=work)
        worker.start()
        try:
            yield api
        finally:
            stop.set()
            worker.join()
