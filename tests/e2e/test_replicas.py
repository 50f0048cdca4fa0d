"""Several servers on one database."""

from contextlib import ExitStack, closing

from tests.support.api import body_of
from tests.support.load import Load, assert_on_record, whole_log
from tests.support.processes import Server
from whytree.service.compliance.verification import verify_database
from whytree.service.infra.database import Database

URL = "/v1/models/loans"


def test_replicas_start_together_and_follow_every_alias_move(backend, publish_loans):
    with backend.database(migrated=False) as settings, ExitStack() as stack:
        first, second = (Server(settings, "--no-worker") for _ in range(2))  # both migrate
        stack.callback(second.kill)
        for server in (first, second):
            stack.enter_context(server)
        publish_loans(settings)

        with Load(first, second) as load:
            for promoter, other in [(first, second), (second, first)] * 3:
                load.wait_for_more(30)
                body_of(promoter.api.put(f"{URL}/aliases/live", json={"version": 2, "expected": 1}))
                load.wait_for_more(30)
                body_of(other.api.post(f"{URL}/rollback", json={"expected": 2}))

        assert set(load.statuses) == {200}
        assert {(a["version"], a["decision"]) for a in load.answers} == {(1, "bad"), (2, "good")}
        assert_on_record(second.api, load.answers)
        log, live = whole_log(first.api), None
        for record in log:
            if record["kind"] == "alias.moved":
                live = record["version"]
            elif record["kind"] == "decision":
                assert record["version"] == live, record["seq"]
        kinds = [record["kind"] for record in log]
        assert (kinds.count("decision"), kinds.count("key.created")) == (len(load.answers), 1)
        assert verify_database(stack.enter_context(closing(Database(settings)))).ok
