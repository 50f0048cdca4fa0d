"""Steady traffic for tests that break something while decisions flow."""

import http.client
import json
import threading
from collections import Counter

from tests.support.api import bearer, body_of, eventually
from tests.support.databases import ADMIN_KEY
from tests.support.tables import APPLICANT

MOST_REQUESTS = 20_000  # for each connection


class Load:
    """Asks the model "loans" for decisions on each server, until its `with` block ends."""

    def __init__(self, *servers, connections=4):
        self.answers = []
        self._statuses = []
        self._done = threading.Event()
        self._threads = [
            threading.Thread(target=self._ask, args=(server.port,))
            for server in servers * connections
        ]

    @property
    def statuses(self):
        """How often each status came back. "lost" counts the requests that got no answer."""
        return Counter(list(self._statuses))

    def wait_for_more(self, count=50, status=200):
        enough = self.statuses[status] + count
        eventually(lambda: self.statuses[status] >= enough)

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()

    def _ask(self, port):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        headers = bearer(ADMIN_KEY) | {"Content-Type": "application/json"}
        body = json.dumps({"row": APPLICANT})
        for _ in range(MOST_REQUESTS):
            try:
                connection.request("POST", "/v1/models/loans/predict", body, headers)
                response = connection.getresponse()
                status, answer = response.status, json.load(response)
            except (OSError, http.client.HTTPException):
                connection.close()
                status = "lost"
            if status == 200:
                self.answers.append(answer)
            self._statuses.append(status)
            if self._done.wait(0.003 if status == 200 else 0.03):
                break
        connection.close()


def whole_log(api):
    return [json.loads(line) for line in api.get("/v1/audit/export").content.splitlines()]


def assert_on_record(api, answers):
    """Each answer's receipt is on the log, and the last one reads back as it was given."""
    hashes = {record["seq"]: record["hash"] for record in whole_log(api)}
    assert all(hashes.get(answer["audit"]["seq"]) == answer["audit"]["hash"] for answer in answers)
    assert answers[-1].items() <= body_of(api.get(f"/v1/decisions/{answers[-1]['id']}")).items()
