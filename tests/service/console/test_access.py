"""Sign-ins, forms from other sites, and keys with limits. test_every_route.py walks the scopes."""

import re
from datetime import timedelta

import pytest
from fastapi.routing import iter_route_contexts
from sqlalchemy import select, update

from tests.service.console.browsing import Page, Visitor
from tests.service.decisions.loans import Desk
from tests.support.api import bearer, body_of, serving
from tests.support.databases import ADMIN_KEY
from whytree.service.console.gate import COOKIE, SIGN_IN
from whytree.service.console.routes import router
from whytree.service.console.tables import sign_ins
from whytree.service.infra.columns import now

POSTED = [
    re.sub(r"\{\w+\}", "any", route.path)
    for route in iter_route_contexts(router.routes)
    if "POST" in route.methods
]


def is_signed_in(visitor):
    return visitor.get("/").url.path != SIGN_IN


def test_the_cookie_is_http_only_and_same_site(api):
    with Visitor(api) as visitor:
        plain = visitor.sign_in().headers["set-cookie"].split("; ")
        visitor.headers["Origin"] = f"https://{api.base_url.netloc.decode()}"
        behind_tls = visitor.sign_in().headers["set-cookie"].split("; ")
    assert {"HttpOnly", "SameSite=lax"} <= set(plain)
    assert set(behind_tls[1:]) - set(plain) == {"Secure"}


def test_neither_the_cookie_nor_the_database_holds_the_key(api, visitor):
    first = visitor.cookies[COOKIE]
    visitor.sign_in()
    with api.service.db.read() as conn:
        stored = repr(conn.execute(select(sign_ins)).all())
    assert first.split(".")[1] != visitor.cookies[COOKIE].split(".")[1]
    for spelling in (ADMIN_KEY, ADMIN_KEY.encode().hex()):
        assert spelling not in first + stored
    assert first not in stored


def test_a_sign_in_works_on_any_replica_until_its_key_is_revoked(settings):
    with serving(settings) as one, serving(settings) as other, Visitor(one) as visitor:
        key = body_of(one.post("/v1/keys", json={"name": "officer", "scopes": ["read"]}), 201)
        visitor.sign_in(key["key"])
        visitor.base_url = other.base_url
        assert "officer" in visitor.open("/").text
        body_of(one.delete(f"/v1/keys/{key['id']}"))
        assert "Your sign-in has ended" in visitor.open("/").text
        assert COOKIE not in visitor.cookies
        assert visitor.sign_in(key["key"]).status_code == 401


def test_signing_out_ends_the_sign_in_for_a_copy_of_the_cookie_too(visitor):
    cookie = visitor.cookies[COOKIE]
    visitor.submit(visitor.open("/"), "sign-out")
    visitor.headers["Cookie"] = f"{COOKIE}={cookie}"
    assert not is_signed_in(visitor)


def test_a_sign_in_expires_and_is_cleared_away(api, visitor):
    with api.service.db.write() as conn:
        conn.execute(update(sign_ins).values(expires_at=now() - timedelta(seconds=1)))
    assert not is_signed_in(visitor)
    visitor.sign_in()
    with api.service.db.read() as conn:
        assert len(conn.execute(select(sign_ins)).all()) == 1


def test_the_cookie_opens_no_route_of_the_api(visitor):
    assert visitor.get("/v1/models").status_code == 401


def test_a_bearer_key_opens_pages_without_signing_in(api, desk):
    assert desk.name in Page(api.get("/")).text
    assert Page(api.get(f"/console/models/{desk.name}")).nodes() == [0, 1, 2, 3, 4]


def test_a_wrong_bearer_key_is_not_made_good_by_a_cookie(visitor):
    assert visitor.get("/", headers=bearer("wt_wrong")).status_code == 401


def test_signing_in_leads_back_to_the_page_that_was_wanted(api, desk):
    wanted = f"/console/models/{desk.name}/rules?version=1"
    with Visitor(api) as visitor:
        page = visitor.submit(visitor.open(wanted), "sign-in", key=ADMIN_KEY)
        assert page.response.url.raw_path.decode() == wanted
        for elsewhere in ("//example.invalid", "https://example.invalid/console/", "/console/\n"):
            assert visitor.sign_in(next=elsewhere).headers["location"] == "/"


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://example.invalid"},
        {"Origin": "null"},
    ],
)
def test_every_form_refuses_another_site_even_with_its_token(api, visitor, headers):
    token = visitor.open("/console/audit").form("audit")[0].partition("?")[2]
    before = api.audit_head()
    for path in POSTED:
        response = visitor.post(f"{path}?{token}", data={"key": ADMIN_KEY}, headers=headers)
        assert (response.status_code, "cross_site" in response.text) == (403, True), path
    assert api.audit_head() == before
    assert is_signed_in(visitor)


def test_every_form_that_changes_something_needs_the_token_of_its_own_sign_in(api, visitor):
    anothers = visitor.open("/console/audit").form("audit")[0].partition("?")[2]
    visitor.sign_in()
    for path in set(POSTED) - {SIGN_IN, "/console/sign-out"}:
        for query in ("", anothers, "token=é"):
            response = visitor.post(f"{path}?{query}", data={"reason": "x"})
            assert (response.status_code, "bad_form_token" in response.text) == (403, True), path


@pytest.mark.parametrize("address", ["/", SIGN_IN, "/console/models/none", "/console/decisions"])
def test_pages_and_refusals_carry_the_content_security_policy(visitor, address):
    headers = visitor.get(address).headers
    policy = dict(rule.split(" ", 1) for rule in headers["content-security-policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert set(policy.values()) == {"'none'", "'self'"}
    assert headers["cache-control"] == "no-store"


def test_a_key_for_one_model_sees_nothing_of_another(api, visitor, desk):
    other = Desk(api, name="hidden-model")
    theirs = other.decide(reference="their-case")
    desk.decide(reference="our-case")
    dataset = api.upload(b"a,b\n1,x\n2,y\n")
    visitor.sign_in(api.key("read", "review", "train", "audit", models=[desk.name]))

    for address in ("/", "/console/decisions", "/console/review", "/console/datasets"):
        text = visitor.open(address).response.text
        assert not [secret for secret in (other.name, "their-case", dataset) if secret in text]
    assert "our-case" in visitor.open("/console/decisions").text
    for address in (
        f"/console/decisions/{theirs['id']}",
        f"/console/decisions?model={other.name}",
        f"/console/models/{desk.name}/try?decision={theirs['id']}",
        f"/console/datasets/{dataset}",
    ):
        assert visitor.get(address).status_code in (403, 404), address


def test_a_key_for_one_model_cannot_train_another(api, visitor):
    visitor.sign_in(api.key("train", models=["ours"]))
    address, _ = visitor.open("/console/datasets").form("datasets")
    page = Page(visitor.post(address, files={"file": b"a,b\n1,secret\n2,y\n"}))
    assert "secret" not in page.text  # rows need the scope read
    refused = visitor.submit(page, page.response.url.path, 403, model="theirs", target="1")
    assert "limited to these models" in refused.text


def test_a_page_offers_only_what_the_key_may_do(api, visitor, desk):
    decision = desk.decide()
    visitor.sign_in(api.key("read"))
    home = f"/console/models/{desk.name}"
    answered = visitor.submit(visitor.open(f"{home}/try"), "try")
    assert answered.form("decisions") is None
    assert visitor.open(f"/console/decisions/{decision['id']}").form("override") is None
    assert visitor.open(f"{home}/versions").form("suspension") is None


def test_no_link_leads_a_narrow_key_to_a_refusal(api, visitor):
    api.train("linked", rows=[{"x": at, "y": "ab"[at > 20]} for at in range(40)], target="y")
    case = body_of(api.post("/v1/models/linked/predict", json={"row": {"x": 1}}))
    appeal = {"decision": "review", "reason": "Appeal"}
    body_of(api.post(f"/v1/decisions/{case['id']}/override", json=appeal), 201)
    for scope in ("promote", "train", "audit", "review"):
        visitor.sign_in(api.key(scope, models=["linked"]))
        addresses = ["/"]
        for address in addresses:
            links = {given["href"] for tag, given in visitor.open(address).elements if tag == "a"}
            addresses += sorted(links - {"#main", *addresses})
        assert (len(addresses) > 1) == (scope != "promote"), scope  # its pages all need read too
