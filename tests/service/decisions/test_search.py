"""Searching and exporting decisions."""

import csv
import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from itertools import combinations

import pytest

from tests.core.handmade import Split, handmade, number
from tests.service.decisions.loans import (
    APPROVED,
    DECLINED,
    FALLBACK,
    REFUSED,
    REVIEWED,
    Desk,
    ids,
    loan_model,
)
from tests.support.api import body_of, refusal
from whytree.service.log import search


def export(desk, **filters):
    response = desk.api.get("/v1/decisions/export", params={"model": desk.name, **filters})
    assert response.status_code == 200, response.text
    return response.text


def test_filters_alone_and_in_pairs_agree_with_a_scan(desk):
    desk.publish(loan_model(threshold=70.5))
    other, clerk = Desk(desk.api), desk.api.key("predict", "read", name="clerk")
    rows, references = [APPROVED, REVIEWED, DECLINED, FALLBACK, REFUSED], ["a", "b", None, "a", "a"]
    for version, headers in [(1, None), (2, clerk), (1, clerk), (2, None)]:
        desk.decide_all(rows, headers, references=references, version=version)
        other.decide()
    everything = desk.search()
    since, until = everything[4]["created_at"], everything[12]["created_at"]
    filters = {
        ("version", 1): lambda d: d["version"] == 1,
        ("actor", "clerk"): lambda d: d["actor"] == "clerk",
        ("reference", "a"): lambda d: d["reference"] == "a",
        ("decision", "review"): lambda d: d["decision"] == "review",
        ("leaf", 4): lambda d: d["leaf"]["node"] == 4,
        ("fallback", True): lambda d: d["fallback"],
        ("fallback", False): lambda d: not d["fallback"],
        ("since", since): lambda d: d["created_at"] >= since,
        ("until", until): lambda d: d["created_at"] < until,
    }

    assert len(everything) == 16
    for chosen in [*combinations(filters, 1), *combinations(filters, 2)]:
        wanted = dict(chosen)
        expected = [d for d in everything if all(filters[item](d) for item in wanted.items())]
        assert desk.search(**wanted) == expected, wanted
        assert len(chosen) == 2 or 0 < len(expected) < 16
    abroad = datetime.fromisoformat(since).astimezone(timezone(timedelta(hours=-7)))
    assert desk.search(since=abroad.isoformat()) == everything[4:]
    assert desk.search(since="2020-01-01", order="newest") == everything[::-1]


@pytest.mark.parametrize(
    "query", ["refrence=a", "cursor=x", "until=2027", "since=0001-01-01T00:00:00%2B05:00"]
)
def test_a_filter_that_cannot_be_honoured_is_refused(shared_api, query):
    refusal(shared_api.get(f"/v1/decisions?{query}"), 422, "invalid_request")


@pytest.mark.parametrize("order", ["newest", "oldest"])
def test_pages_lose_and_repeat_nothing_while_writes_go_on(desk, order):
    before = ids(desk.decide_all([APPROVED] * 100))
    may_write = threading.Semaphore(0)

    def write():
        for _ in range(8):
            assert may_write.acquire(timeout=60)
            desk.decide_all([APPROVED, REFUSED])

    seen, params = [], {"model": desk.name, "order": order, "limit": 9}
    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(write) for _ in range(3)]
        while params.get("cursor", "") is not None:
            may_write.release(3)
            page = body_of(desk.api.get("/v1/decisions", params=params))
            seen += ids(page["items"])
            params["cursor"] = page["next"]
        may_write.release(24)

    assert [writer.result() for writer in writers] == [None] * 3
    everything = ids(desk.search())
    in_order = seen if order == "oldest" else seen[::-1]
    assert in_order == everything[: len(seen)]
    assert in_order[:100] == before
    assert len(everything) == 124


def test_a_limited_key_sees_only_its_models(desk):
    other = Desk(desk.api)
    mine, theirs = desk.decide(reference="shared"), other.decide(reference="shared")
    key = desk.api.key("read", "review", "audit", models=[desk.name, "unused"])

    def get(path, **params):
        return desk.api.get(path, params=params, headers=key)

    assert ids(body_of(get("/v1/decisions"))["items"]) == [mine["id"]]
    assert ids(body_of(get("/v1/decisions", reference="shared"))["items"]) == [mine["id"]]
    assert get("/v1/decisions/export").json()["id"] == mine["id"]
    assert {event["model"] for event in get("/v1/audit/events").json()["items"]} == {desk.name}
    for response in (
        get("/v1/decisions", model=other.name),
        get("/v1/decisions/export", model=other.name),
        get("/v1/audit/events", model=other.name),
        get(f"/v1/decisions/{theirs['id']}"),
        get(f"/v1/decisions/{theirs['id']}/explain"),
        get("/v1/audit/export"),
        desk.api.post("/v1/audit/verify", headers=key),
        desk.api.post(f"/v1/decisions/{theirs['id']}/replay", headers=key),
        other.override(theirs, headers=key),
    ):
        refusal(response, 403, "model_not_allowed")


def test_an_export_has_every_match_across_pages(desk, monkeypatch):
    monkeypatch.setattr(search, "STREAMED_PAGE", 4)
    results = desk.decide_all([DECLINED, APPROVED] * 12)
    desk.override(results[0], reason="Two\nlines, and a comma")

    declined = desk.search(decision="decline")
    assert list(map(json.loads, export(desk, decision="decline").splitlines())) == declined
    table = list(csv.DictReader(io.StringIO(export(desk, decision="decline", format="csv"))))
    assert ids(table) == ids(declined) == ids(results[::2])
    assert json.loads(table[0]["row"]) == DECLINED
    assert table[0]["path"] == "debt > 40.5; home is rent"
    assert table[0]["reasons"].startswith("R01 Too much debt")
    assert table[0]["override_reason"] == "Two\nlines, and a comma"


def test_no_csv_cell_is_a_formula(shared_api):
    model = handmade([number("=x")], Split("=x", 5.5, [(5, -2.5), (5, 8.0)]), classes=None)
    desk, key = Desk(shared_api, model), shared_api.key("predict", name="@clerk")
    references = ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1"]
    results = desk.decide_all([{"=x": 1}] * 5, key, references=references)
    desk.override(results[0], reason="\t=1")

    table = list(csv.DictReader(io.StringIO(export(desk, format="csv"))))
    assert [row["reference"] for row in table] == [f"'{text}" for text in references]
    first = table[0]
    assert (first["actor"], first["path"]) == ("'@clerk", "'=x <= 5.5")
    assert (first["override_reason"], first["prediction"]) == ("'\t=1", "-2.5")
