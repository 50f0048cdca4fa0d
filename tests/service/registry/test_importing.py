"""Model files that are published and fetched over the API."""

import orjson
import pytest
from sqlalchemy import update

from tests.support.api import body_of, refusal, serving
from tests.support.credit import credit_model
from whytree.core.model import artifact
from whytree.service.infra.limits import Limits
from whytree.service.registry.tables import version_chunks


def publish(api, name, content=None, **params):
    content = artifact.dumps(credit_model()) if content is None else content
    return api.post(f"/v1/models/{name}/versions", content=content, params=params)


def test_a_file_becomes_one_version_whose_origin_is_on_the_log(shared_api, name):
    first = body_of(publish(shared_api, name, source="credit.ipynb"), 201)
    assert body_of(publish(shared_api, name, source="credit.ipynb"), 201) == first
    assert (first["metrics"]["method"], first["metrics"]["auc"]) == ("none", None)
    other = body_of(publish(shared_api, name, artifact.dumps(credit_model(max_depth=2))), 201)
    assert (other["version"], other["aliases"]) == (2, [])
    pruned = shared_api.post(f"/v1/models/{name}/versions/1/prune", json={"leaves": 2})
    assert body_of(pruned, 201)["source"] == "credit.ipynb"

    events = shared_api.get("/v1/audit/events", params={"model": name, "kind": "version.created"})
    details = body_of(events)["items"][0]["details"]
    assert (details["origin"], details["source"]) == ("import", "credit.ipynb")
    file = shared_api.get(f"/v1/models/{name}/versions/live/file")
    assert file.content == artifact.dumps(credit_model())
    assert shared_api.finish(shared_api.post("/v1/audit/verify"))["result"]["ok"]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"target": "other"}, "damaged_model"),
        ({"format": 99}, "newer_format"),
        (None, "damaged_model"),
    ],
)
def test_a_file_that_is_not_a_sound_model_makes_nothing(shared_api, name, change, code):
    document = orjson.loads(artifact.dumps(credit_model()))
    refusal(
        publish(shared_api, name, orjson.dumps(document | change) if change else b""), 422, code
    )
    refusal(shared_api.get(f"/v1/models/{name}"), 404, "model_not_found")


@pytest.mark.parametrize(
    ("limit", "status", "code"),
    [
        ({"columns": 5}, 422, "too_many_columns"),
        ({"categories": 3}, 422, "too_many_categories"),
        ({"classes": 1}, 422, "too_many_classes"),
        ({"model_bytes": 2500}, 422, "model_too_large"),
        ({"body_bytes": 1000}, 413, "too_large"),
    ],
)
def test_the_limits_apply(sqlite, limit, status, code):
    with (
        sqlite.database() as made,
        serving(made.model_copy(update={"limits": Limits(**limit)})) as api,
    ):
        refusal(publish(api, "credit"), status, code)


def test_an_altered_file_is_not_handed_out(sqlite):
    with sqlite.database() as settings, serving(settings) as api:
        publish(api, "credit")
        with api.service.db.write() as conn:
            other = artifact.dumps(credit_model(max_depth=2))
            conn.execute(update(version_chunks).values(content=other))
        refusal(api.get("/v1/models/credit/versions/1/file"), 409, "model_altered")
