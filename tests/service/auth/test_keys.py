"""Keys from creation to revocation, and what a limited one cannot do."""

import stat
from contextlib import closing
from datetime import timedelta

import pytest
from sqlalchemy import select, update

from tests.support.api import bearer, body_of, refusal, serving
from tests.support.credit import CSV, ROWS, credit_model, publish_model
from tests.support.databases import ADMIN_KEY
from whytree.service.auth.bootstrap import ensure_admin_key, key_path
from whytree.service.auth.keyring import authenticate, holders
from whytree.service.auth.tables import api_keys
from whytree.service.infra.columns import now
from whytree.service.infra.database import Database
from whytree.service.migrate import migrate
from whytree.service.schemas.problem import Problem


@pytest.fixture(scope="module")
def api(shared_api):
    for name in ("credit", "credit", "other"):
        publish_model(shared_api.service.db, credit_model(), name)
    return shared_api


def issue(api, **fields):
    request = {"name": "desk", "scopes": ["predict"], **fields}
    return body_of(api.post("/v1/keys", json=request), 201)


def predict(api, headers, model="credit", **fields):
    return api.post(f"/v1/models/{model}/predict", json={"row": ROWS[0], **fields}, headers=headers)


def test_the_name_is_the_actor_and_the_secret_is_kept_nowhere(api):
    issued = issue(api, name="loan desk")
    decision = body_of(predict(api, bearer(issued["key"])))
    assert body_of(api.get(f"/v1/decisions/{decision['id']}"))["actor"] == "loan desk"

    log = api.get("/v1/audit/export").text
    with api.service.db.read() as conn:
        stored = str(conn.execute(select(api_keys)).all())
    for text in (log, stored, api.get("/v1/keys").text, api.get(f"/v1/keys/{issued['id']}").text):
        assert issued["id"] in text
        assert issued["key"] not in text


def test_revocation_holds_at_once_on_another_replica(api):
    issued = issue(api, scopes=["predict", "read"])
    headers = bearer(issued["key"])
    with serving(api.service.settings) as replica:
        body_of(predict(replica, headers))
        revoked = body_of(api.delete(f"/v1/keys/{issued['id']}"))
        refusal(replica.get("/v1/models", headers=headers), 401, "revoked_key")
        refusal(predict(replica, headers), 401, "revoked_key")
    assert body_of(api.delete(f"/v1/keys/{issued['id']}")) == revoked
    refusal(api.delete("/v1/keys/nothing"), 404, "key_not_found")


def test_a_name_is_held_only_by_its_valid_keys(api):
    revoked, expired, _ = (issue(api, name="rota", scopes=[s]) for s in ("read", "audit", "train"))
    body_of(api.delete(f"/v1/keys/{revoked['id']}"))
    with api.service.db.write() as conn:
        conn.execute(update(api_keys).filter_by(id=expired["id"]).values(expires_at=now()))
        assert [caller.scopes for caller in holders(conn, "rota")] == [{"train"}]


def test_a_key_expires_although_the_server_remembers_it(api, monkeypatch):
    headers = api.key("predict", expires_at=(now() + timedelta(hours=1)).isoformat())
    body_of(predict(api, headers))
    for module in ("decisions.authorisation_cache", "auth.keyring"):
        monkeypatch.setattr(f"whytree.service.{module}.now", lambda: now() + timedelta(hours=2))
    refusal(predict(api, headers), 401, "expired_key")


def test_a_predict_key_cannot_choose_a_version(api):
    refusal(predict(api, api.key("predict"), version=2), 403, "missing_scope")
    assert body_of(predict(api, api.key("predict", "read"), version=2))["version"] == 2


def test_a_train_key_cannot_replace_the_live_version(api):
    headers = api.key("train")
    job = {"dataset_id": api.upload(CSV), "target": "class"}
    for promote in ("always", "if_better"):
        request = {"json": {**job, "promote": promote}, "headers": headers}
        refusal(api.post("/v1/models/credit/jobs", **request), 403, "missing_scope")
        refusal(api.post("/v1/models/credit/retrain", **request), 403, "missing_scope")


def test_a_key_for_one_model_sees_nothing_of_another(api):
    headers = api.key("predict", "read", "train", "review", "audit", models=["credit"])
    secret = body_of(predict(api, None, "other"))["id"]
    dataset = api.upload(CSV)
    job = api.post("/v1/models/other/jobs", json={"dataset_id": dataset, "target": "class"})
    job = body_of(job, 202)["id"]
    body_of(predict(api, headers))
    refusal(predict(api, headers, "other"), 403, "model_not_allowed")

    closed = [f"decisions/{secret}", f"decisions/{secret}/explain", f"jobs/{job}", "audit/export"]
    for path in (*closed, f"datasets/{dataset}", f"datasets/{dataset}/rows"):
        assert api.get(f"/v1/{path}", headers=headers).status_code in (403, 404), path
    for path in ("models", "decisions", "decisions/export", "jobs", "datasets", "audit/events"):
        text = api.get(f"/v1/{path}", headers=headers).raise_for_status().text
        assert not any(word in text for word in (secret, job, dataset, '"other",')), path

    own = body_of(api.post("/v1/datasets", content=CSV, headers=headers), 201)["id"]
    body_of(api.get(f"/v1/datasets/{own}/rows", headers=headers))


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"scopes": ["write"]}, "invalid_request"),
        ({"scopes": []}, "invalid_request"),
        ({"models": []}, "invalid_request"),
        ({"scopes": ["admin"], "models": ["credit"]}, "admin_with_models"),
        ({"name": "System"}, "reserved_name"),
        ({"name": "sys\u200btem"}, "reserved_name"),
        ({"name": "schedule:weekly"}, "reserved_name"),
        ({"expires_at": "2020-01-01T00:00:00Z"}, "bad_expiry"),
    ],
)
def test_a_key_that_makes_no_sense_is_refused(api, fields, code):
    refusal(api.post("/v1/keys", json={"name": "k", "scopes": ["read"], **fields}), 422, code)


def test_keys_are_listed_in_pages(api):
    made = [issue(api)["id"] for _ in range(3)]
    first = body_of(api.get("/v1/keys", params={"cursor": made[0], "limit": 1}))
    second = body_of(api.get("/v1/keys", params={"cursor": first["next"]}))
    assert [key["id"] for key in first["items"] + second["items"]] == made[1:]


def caller_of(db, key):
    with db.read() as conn:
        return authenticate(conn, f"Bearer {key}")


def test_the_first_start_makes_one_admin_key_for_its_owner_alone(sqlite):
    with sqlite.database(migrated=False) as settings, closing(Database(settings)) as db:
        settings = settings.model_copy(update={"admin_key": None})
        migrate(settings)
        key = ensure_admin_key(db, settings)
        path = key_path(settings.data_dir)
        assert ensure_admin_key(db, settings) is None
        assert path.read_text().strip() == key
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert caller_of(db, key).has("admin")


def test_a_new_configured_admin_key_replaces_the_old_one_for_good(db, settings):
    rotated = type(settings)(**{**dict(settings), "admin_key": "a-new-admin-key"})
    ensure_admin_key(db, rotated)
    ensure_admin_key(db, settings)  # a replica that still has the old setting
    assert caller_of(db, "a-new-admin-key").has("admin")
    with pytest.raises(Problem, match="revoked"):
        caller_of(db, ADMIN_KEY)
