"""However large the records are, a page of them is not."""

import json

import pytest

from tests.service.decisions.loans import DECLINED, REFUSED, Desk, ids
from tests.support.api import body_of
from whytree.service.compliance.verification import verify_database
from whytree.service.infra import paging
from whytree.service.log import export, search

PADDING = {"note": "x" * 900_000}
COUNT = 6


@pytest.fixture(scope="module")
def desk(shared_api):
    desk = Desk(shared_api)
    desk.made = {
        "/v1/decisions": [desk.decide(DECLINED | PADDING) for _ in range(COUNT)],
        "/v1/audit/events": [desk.post(REFUSED | PADDING).json() for _ in range(COUNT)],
    }
    return desk


@pytest.mark.parametrize("order", ["oldest", "newest"])
@pytest.mark.parametrize("route", ["/v1/decisions", "/v1/audit/events"])
def test_a_page_ends_early_and_its_cursor_leads_to_the_rest(desk, route, order):
    params = {"order": order, "limit": 1000} | ({"kind": "refusal"} if "events" in route else {})
    first = body_of(desk.api.get(route, params=params))
    assert len(first["items"]) == 4
    second = body_of(desk.api.get(route, params=params | {"cursor": first["next"]}))
    assert second["next"] is None
    expected = ids(desk.made[route])[:: 1 if order == "oldest" else -1]
    assert ids(first["items"] + second["items"]) == expected


def test_exports_hold_a_page_at_a_time_and_lose_nothing(desk):
    db = desk.api.service.db
    pieces = list(export.json_lines(db))
    assert max(map(len, pieces)) < paging.PAGE_BYTES
    seqs = [json.loads(line)["seq"] for piece in pieces for line in piece.splitlines()]
    assert seqs == list(range(1, desk.api.audit_head()["seq"] + 1))
    decisions = search.Criteria({"kind": "decision"})
    assert list(search.stream(db, decisions, lambda _, found: len(found))) == [4, 2]


def test_a_record_larger_than_a_page_gets_one_to_itself(desk, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_BYTES", 1)
    db, decisions = desk.api.service.db, search.Criteria({"kind": "decision"})
    assert list(search.stream(db, decisions, lambda _, found: len(found))) == [1] * COUNT
    assert verify_database(db).checked == desk.api.audit_head()["seq"]
