"""Real `whytree` processes, for what a thread cannot show: signals, crashes and replicas."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import httpx

from tests.support.api import Api, eventually

WHYTREE = (sys.executable, "-m", "whytree.service.cli")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def environment(settings, **more):
    """The variables that give a process these settings. `more` are named without WHYTREE_."""
    values = {"data_dir": settings.data_dir, "worker_niceness": 0}
    for name in ("database_url", "admin_key"):
        if secret := getattr(settings, name):
            values[name] = secret.get_secret_value()
    values |= {"limits": settings.limits.model_dump_json(), **more}
    return os.environ | {f"WHYTREE_{name.upper()}": str(value) for name, value in values.items()}


def run_command(settings, *arguments, **more):
    """Run `whytree ARGUMENTS` to its end."""
    env = environment(settings, **more)
    command = [*WHYTREE, *map(str, arguments)]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)


class Process:
    """A `whytree` command that keeps running. Leaving its `with` block kills all it started."""

    def __init__(self, settings, *arguments, **more):
        self._log = settings.data_dir / f"{arguments[0]}-{os.urandom(4).hex()}.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*WHYTREE, *map(str, arguments)],
                env=environment(settings, **more),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )

    @property
    def output(self):
        return self._log.read_text()

    def wait_for(self, text):
        eventually(lambda: text in self.output or self.process.poll() is not None, 120)
        assert text in self.output, self.output
        return self

    def stop(self):
        """SIGTERM. Returns the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        """kill -9, its children too."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.kill()
        if failure:
            print(self.output)


class Server(Process):
    """`whytree serve`. Its `with` block begins once it is ready, and `api` is its client."""

    def __init__(self, settings, *arguments, **more):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__(settings, "serve", "--port", self.port, *arguments, **more)
        self.api = Api(self.url)

    def is_ready(self):
        assert self.process.poll() is None, self.output
        with suppress(httpx.TransportError):
            return self.api.get("/readyz").is_success

    def __enter__(self):
        try:
            eventually(self.is_ready)
        except BaseException as failure:
            self.__exit__(failure)
            raise
        return self

    def __exit__(self, *failure):
        self.api.close()
        super().__exit__(*failure)
