"""Requests generated from the OpenAPI description cause no 500 and no answer that breaks it."""

import os
import subprocess
import sys

from tests.support.api import body_of, serving
from tests.support.credit import CSV, ROWS, publish_model
from tests.support.databases import ADMIN_KEY

PREDICT = "/v1/models/credit/predict"
EXAMPLES = os.environ.get("WHYTREE_TEST_EXAMPLES", "4")  # for each operation
CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
)
# Real ids, so that requests get past the look-up, and spares for what a request can destroy.
CONFIGURATION = """
[parameters]
"path.model" = "credit"
"path.version" = "1"
"path.decision_id" = "{decision}"
"path.dataset_id" = "{dataset}"
"path.job_id" = "{job}"
"path.key_id" = "{key}"
"query.wait" = 0
"body.dataset_id" = "{dataset}"

[[operations]]
include-operation-id = ["delete_dataset", "delete_version", "delete_alias", "suspend_model"]
parameters = {{ "path.model" = "spare", "path.dataset_id" = "{spare}" }}
"""


def prepare(api):
    for name in ("credit", "spare"):
        publish_model(api.service.db, name=name)
    return {
        "decision": body_of(api.post(PREDICT, json={"row": ROWS[0]}))["id"],
        "job": api.finish(api.post("/v1/audit/verify"))["id"],
        "key": body_of(api.post("/v1/keys", json={"name": "k", "scopes": ["read"]}), 201)["id"],
        "dataset": api.upload(CSV),
        "spare": api.upload(CSV),
    }


def test_generated_requests_keep_to_the_description(backend, tmp_path):
    with backend.database() as settings, serving(settings) as api:
        (tmp_path / "schemathesis.toml").write_text(CONFIGURATION.format(**prepare(api)))
        command = [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{api.base_url}/openapi.json"),
            *("--header", f"Authorization: Bearer {ADMIN_KEY}", "--checks", ",".join(CHECKS)),
            *("--phases", "examples,fuzzing", "--max-examples", EXAMPLES, "--seed", "1"),
            *("--generation-database", "none", "--suppress-health-check", "all", "--no-shrink"),
        ]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
        # Had the run revoked its own key or stopped the model, it would have tested little.
        body_of(api.post(PREDICT, json={"row": ROWS[0]}))
