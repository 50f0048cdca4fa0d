"""What holds for the API as a whole, and for its OpenAPI description."""

import re

import pytest

from tests.support.api import body_of, refusal
from whytree.service.app import create_app
from whytree.service.infra.settings import Settings
from whytree.service.schemas import registry, training


@pytest.fixture(scope="module")
def description(tmp_path_factory):
    return create_app(Settings(data_dir=tmp_path_factory.mktemp("unused"))).api.openapi()


def test_every_operation_has_a_readable_id_and_describes_its_problems(description):
    operations = [item for path in description["paths"].values() for item in path.values()]
    ids = [operation["operationId"] for operation in operations]
    assert len(set(ids)) == len(ids)
    assert all(re.fullmatch(r"[a-z]+(_[a-z]+){0,4}", name) for name in ids)
    for operation in operations:
        kind = "json" if "inference protocol" in operation["tags"] else "problem+json"
        assert f"application/{kind}" in operation["responses"]["4XX"]["content"]
    mentioned = set(re.findall(r"#/components/schemas/([\w.-]+)", str(description)))
    assert mentioned <= description["components"]["schemas"].keys()


def test_the_examples_are_valid_requests(description):
    examples = [
        (kind, example)
        for name, schema in description["components"]["schemas"].items()
        if (kind := getattr(training, name, None) or getattr(registry, name, None))
        for example in schema.get("examples", ())
    ]
    assert len(examples) >= 5
    for kind, example in examples:
        assert kind(**example).model_fields_set == example.keys()


def test_errors_of_the_framework_are_problem_documents_too(shared_api):
    refusal(shared_api.get("/v1/nothing"), 404, "not_found")
    wrong_method = shared_api.delete("/v1/models")
    refusal(wrong_method, 405, "method_not_allowed")
    assert "GET" in wrong_method.headers["allow"]
    assert body_of(shared_api.get("/readyz")) == {"status": "ok"}
    as_a_form = shared_api.post("/v1/models/loans/jobs", content=b'{"target": "x"}')
    assert "Content-Type" in refusal(as_a_form, 422, "invalid_request")["detail"]
