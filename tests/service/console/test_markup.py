"""Users' text stays text, on every page that any link leads to."""

import re

import httpx
import polars as pl
import pytest
from fastapi.routing import iter_route_contexts

from tests.service.console.browsing import Page
from tests.support.api import body_of
from whytree.service.console.routes import router

MARKUP = "\"'><xss onx=1>&amp;</svg>{{7*7}}"
FOLLOWED = re.compile(
    r"/(?!console/(static/|decisions/[^/]+$))"
)  # a few decisions stand for them all


def marked(text):
    return f"{text}{MARKUP}"


def table():
    kinds = [marked(kind) for kind in "abc"]
    rows = [(at % 10, at % 7, kinds[at % 3], marked(at % 2)) for at in range(420)]
    labels = [
        marked("bad" if (x > 4 and y > 2) or k == kinds[2] else "good") for x, y, k, _ in rows
    ]
    names = [marked(name) for name in ("x", "y", "kind", "group")]
    frame = pl.DataFrame(rows, names, orient="row")
    return frame.with_columns(pl.Series(marked("target"), labels))


def furnish(api):
    """Models and decisions with markup wherever a user can put text."""
    frame = table()
    policy = {
        "adverse_class": marked("bad"),
        "bands": [{"up_to": 0.5, "decision": marked("yes")}, {"decision": "review"}],
        "reason_codes": {marked("x"): {"code": marked("R"), "text": marked("reason")}},
    }
    common = {"dataset_id": api.upload(frame, marked("name")), "monitor": [marked("group")]}
    labelled = {**common, "target": marked("target"), "policy": policy}
    api.train("tree", **labelled, params={"cv": 2})
    api.train("tree", **labelled, params={"algorithm": "forest", "n_estimators": 3})
    api.train("value", **common, target=marked("y"), task="regression", params={"max_depth": 2})
    file = api.get("/v1/models/value/versions/1/file").content
    body_of(api.post("/v1/models/published/versions", content=file), 201)
    rows = frame.to_dicts()
    rows[-1] |= {marked("kind"): marked("unseen"), marked("stray"): marked("value")}
    rows[-1] |= {marked("x"): 0}
    ids = []
    for model, version, count in (("tree", 1, 420), ("tree", 2, 1), ("value", 1, 1)):
        batch = {"rows": rows[-count:], "references": [marked("ref")] * count, "version": version}
        results = body_of(api.post(f"/v1/models/{model}/predict/batch", json=batch))["results"]
        ids.append(results[-1]["id"])
    reviewer = api.key("review", "promote", name=marked("actor"))
    override = {"decision": marked("override"), "reason": marked("because")}
    body_of(api.post(f"/v1/decisions/{ids[0]}/override", json=override, headers=reviewer), 201)
    body_of(api.post(f"/v1/decisions/{ids[0]}/outcome", json={"value": marked("bad")}), 201)
    move = {"version": 2, "reason": marked("why")}
    body_of(api.put("/v1/models/tree/aliases/live", json=move, headers=reviewer))
    body_of(api.post("/v1/models/value/suspend", json={"reason": marked("why")}))
    hold = {"reference": marked("ref"), "reason": marked("why")}
    body_of(api.post("/v1/holds", json=hold), 201)
    api.finish(api.post("/v1/models/tree/challenges", json={"challenger": 2}))
    return ids


def crawl(visitor, waiting):
    """One page of each kind for each version, and the answer to each form for trying a row."""
    seen = set()
    while waiting:
        url = httpx.URL(waiting.pop(0))
        is_download = url.path.endswith("export") and url.params["format"] != "svg"
        kind = url.path, url.params.get("version"), tuple(url.params)
        if kind in seen or is_download:
            continue
        seen.add(kind)
        yield (page := visitor.open(url))
        if page.form("try"):
            yield visitor.submit(page, "try")
        links = [each.get("data-load") or each["href"] for each in page.having("href")]
        waiting += [link for link in links if FOLLOWED.match(link)]


@pytest.fixture(scope="module")
def decisions(api):
    return furnish(api)


def test_markup_shows_as_text_on_every_page_and_in_every_drawing(visitor, decisions):
    starts = [
        *(f"/console/decisions/{each}" for each in decisions),
        "/console/audit/records/3",
        "/",
    ]
    pages = list(crawl(visitor, starts))
    for page in pages:
        url = page.response.url
        if page.response.headers["content-type"] == "application/json":
            continue  # a decision's evidence
        strays = [tag for tag, _ in page.elements if tag in ("xss", "style")]
        assert strays == (["style"] if url.path.endswith("dossier") else []), url
        assert not page.having("onx"), url
        assert not page.having("style"), url
        assert all("src" in given for tag, given in page.elements if tag == "script"), url

    paths = {page.response.url.path for page in pages}
    for route in iter_route_contexts(router.routes):
        if "GET" in route.methods and not route.name.endswith(("asset", "sign_in", "get_dossier")):
            assert any(map(route.path_regex.fullmatch, paths)), f"no link led to {route.path}"

    for shown in ("x", "c", "ref", "because", "actor", "why", "group", "name", "unseen", "stray"):
        assert any(marked(shown) in page.text for page in pages), shown


def test_markup_in_an_address_or_a_refused_form_shows_as_text(visitor, decisions):
    page = visitor.submit(visitor.open("/console/models/tree/try"), "try", 422, f0=MARKUP)
    searched = Page(visitor.get("/console/decisions", params={"reference": MARKUP}))
    refused = Page(visitor.get("/console/decisions", params={"model": MARKUP}))
    for each in (page, searched, refused):
        assert "xss" in each.response.text
        assert "xss" not in {tag for tag, _ in each.elements}
        assert not each.having("onx")
