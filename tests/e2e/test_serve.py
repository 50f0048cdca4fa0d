"""`whytree serve` on one machine."""

import os
import re
import signal
import socket
import subprocess

from tests.support.api import bearer, body_of, eventually
from tests.support.databases import ADMIN_KEY
from tests.support.load import Load, assert_on_record
from tests.support.processes import Server, run_command
from tests.support.tables import APPLICANT, loans, long_job
from whytree.service.compliance.verification import verify_database
from whytree.service.infra.settings import Settings


def worker_ids(server):
    """The process id of each worker that has announced itself."""
    announced = re.findall(r'"pid": (\d+), "message": "Worker \S+ is ready', server.output)
    return list(map(int, announced))


def has_exited(process_id):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(process_id)], capture_output=True).stdout
    return not state.strip() or state.strip().startswith(b"Z")


def test_from_an_empty_folder_to_a_decision_on_record(tmp_path):
    with Server(Settings(data_dir=tmp_path), worker_niceness=1) as server:
        key_file = tmp_path / "admin.key"
        key, api = key_file.read_text().strip(), server.api
        assert {file.stat().st_mode & 0o777 for file in (key_file, tmp_path / "whytree.db")} == {
            0o600
        }
        api.headers.update(bearer(key))

        api.train("loans", dataset_id=api.upload(loans()), target="outcome")
        request = {"row": APPLICANT, "reference": "applicant-7"}
        answer = body_of(api.post("/v1/models/loans/predict", json=request))
        assert (answer["decision"], answer["path"][0]["feature"]) == ("bad", "debt")
        found = body_of(api.get("/v1/decisions", params={"reference": "applicant-7"}))["items"]
        assert [decision["id"] for decision in found] == [answer["id"]]
        assert api.get("/v1/models/loans/versions/live/pruning-path").json()["entries"]

        (worker,) = worker_ids(server)
        assert os.getpriority(os.PRIO_PROCESS, worker) == min(os.nice(0) + 1, 19)
        assert server.stop() == 0
        assert has_exited(worker)
        assert not (tmp_path / "whytree.db-wal").exists()  # the one file holds everything
        assert str(key_file) in server.output
        assert not re.search(f"{re.escape(key)}|applicant-7|Traceback", server.output)


def test_a_dead_worker_is_replaced_and_no_process_outlives_its_server(sqlite):
    with (
        sqlite.database() as settings,
        Server(settings, "--workers", 2, worker_timeout_seconds=600) as server,
    ):
        api = server.api
        url = f"/v1/jobs/{api.post('/v1/models/slow/jobs', json=long_job(api)).json()['id']}"
        eventually(lambda: api.get(url).json()["stage"] == "growing")
        os.kill(eventually(lambda: worker_ids(server))[0], signal.SIGKILL)
        eventually(lambda: api.get(url).json()["attempts"] == 2)  # long before its lease ends

        replacement = eventually(lambda: worker_ids(server)[1:])[0]
        eventually(lambda: server.output.count("Application startup complete") == 2)
        children = re.findall(r"Started server process \[(\d+)\]", server.output)
        assert len(children) == 2
        server.process.kill()
        eventually(lambda: all(map(has_exited, [replacement, *children])))


def test_every_answer_survives_kill_9_under_load(settings, db, publish_loans):
    publish_loans(settings)
    with Server(settings, "--no-worker") as server, Load(server) as load:
        load.wait_for_more(200)
        server.kill()
    with Server(settings, "--no-worker") as server:
        assert_on_record(server.api, load.answers)
        again = body_of(server.api.post("/v1/models/loans/predict", json={"row": APPLICANT}))
    assert again | {"id": 0, "audit": 0} == load.answers[0] | {"id": 0, "audit": 0}
    assert verify_database(db).ok


def test_a_stopping_server_finishes_its_requests(sqlite, publish_loans):
    with sqlite.database() as settings, Server(settings, "--no-worker") as server:
        publish_loans(settings)
        job = server.api.post("/v1/audit/verify").json()
        body = b'{"row": {"debt": 0.9, "income": 20, "region": "north"}}'
        head = f"POST /v1/models/loans/predict HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}"
        wait = f"GET /v1/jobs/{job['id']}?wait=3600 HTTP/1.1\r\nHost: x"
        address = ("127.0.0.1", server.port)
        with (
            socket.create_connection(address) as slow,
            socket.create_connection(address) as waiting,
        ):
            for connection, start in ((slow, head), (waiting, wait)):
                connection.sendall(f"{start}\r\nAuthorization: Bearer {ADMIN_KEY}\r\n\r\n".encode())
            body_of(server.api.get("/readyz"))  # by now it has read both
            server.process.terminate()
            assert waiting.recv(12) == b"HTTP/1.1 200"
            server.wait_for("Waiting for connections to close")
            slow.sendall(body)
            assert slow.recv(12) == b"HTTP/1.1 200"
        assert server.process.wait(60) == 0


def test_a_promotion_during_requests_on_two_processes_fails_none(sqlite, publish_loans):
    with sqlite.database() as settings, Server(settings, "--no-worker", "--workers", 2) as server:
        publish_loans(settings)
        eventually(lambda: server.output.count("Application startup complete") == 2)
        with Load(server, connections=12) as load:
            load.wait_for_more(100)
            move = body_of(server.api.put("/v1/models/loans/aliases/live", json={"version": 2}))
            load.wait_for_more(100)
        assert server.stop() == 0
    assert set(load.statuses) == {200}
    for answer in load.answers:
        expected = (2, "good") if answer["audit"]["seq"] > move["seq"] else (1, "bad")
        assert (answer["version"], answer["decision"]) == expected


def test_a_command_that_cannot_start_says_why_in_one_line(tmp_path):
    settings = Settings(data_dir=tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = run_command(settings, "serve", "--port", taken.getsockname()[1])
    unknown = run_command(settings, "migrate", database_url="mysql://me:secret@localhost/x")
    for result, words in ((busy, "--port"), (unknown, "WHYTREE_DATABASE_URL")):
        (line,) = result.stderr.splitlines()
        assert (result.returncode, words in line, "secret" in line) == (2, True, False)
