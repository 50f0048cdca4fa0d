"""Walks every route with no key and with each scope. A new route fails here until it is listed.

A feature lists its routes in an `access.toml` beside its tests. `open` holds the paths that need no
key, `sign_in` the pages that send a stranger to sign in, and `[admits]` is like ADMITS below.
"""

import re
import tomllib
from pathlib import Path
from typing import get_args

import pytest
from fastapi.routing import iter_route_contexts

from tests.support.api import Api, bearer
from whytree.service.app import create_app
from whytree.service.schemas.keys import Scope

FEATURES = [tomllib.loads(f.read_text()) for f in Path(__file__).parents[1].rglob("access.toml")]
OPEN = {"/healthz", "/readyz", "/openapi.json", "/docs", "/docs/{asset}"}
OPEN |= {path for feature in FEATURES for path in feature.get("open", ())}
PAGES = {name for feature in FEATURES for name in feature.get("sign_in", ())}

# The scopes that admit a caller, beside admin, and the routes that they admit to.
ADMITS = {
    "": """
        create_key list_keys describe_key revoke_key delete_dataset delete_version
        erase_decisions place_hold release_hold set_retention""",
    "predict": "predict predict_batch",
    "read": """
        list_dataset_rows list_versions get_version get_pruning_path get_tree get_node export_tree
        compare_versions compare_decisions explain_row search_decisions export_decisions
        replay_decision""",
    "train": """
        upload_dataset train_model retrain_model prune_version change_policy save_schedule
        delete_schedule""",
    "promote": "set_alias delete_alias roll_back_model suspend_model resume_model",
    "review": "override_decision",
    "audit": """
        get_audit_head list_audit_events export_audit_log verify_audit_log list_holds
        get_retention""",
    "read train": "list_datasets describe_dataset list_schedules get_schedule",
    "read promote": "list_models get_model get_alias list_alias_moves",
    "read train audit": "list_jobs get_job cancel_job",
}
SCOPES_OF = {
    name: {*scopes.split(), "admin"}
    for admits in (ADMITS, *(feature.get("admits", {}) for feature in FEATURES))
    for scopes, names in admits.items()
    for name in names.split()
}
PARAMETERS = {"model": "walked", "version": "1", "node": "0", "alias": "live"}


@pytest.fixture(scope="module")
def api(sqlite_api):
    return sqlite_api


@pytest.fixture(scope="module")
def routes(api):
    """The name, method and path of each closed route, whether OpenAPI describes it or not."""
    app = create_app(api.service.settings).api
    return [
        (route.name, method, route.path)
        for route in iter_route_contexts(app.routes)
        if route.path not in OPEN
        for method in route.methods
    ]


def call(api, method, path, headers=None):
    url = re.sub(r"\{(\w+)\}", lambda found: PARAMETERS.get(found[1], "unknown"), path)
    return api.request(method, url, headers=headers, json=None if method == "GET" else {})


def test_every_route_is_listed(routes):
    assert {name for name, _, _ in routes} == set(SCOPES_OF)


def test_no_route_answers_without_a_good_key(api, routes):
    with Api(api.base_url) as stranger:
        del stranger.headers["authorization"]
        for name, method, path in routes:
            for headers in (None, bearer("wt_wrong")):
                response = call(stranger, method, path, headers)
                if name in PAGES and response.is_redirect:
                    assert response.next_request.url.path in OPEN, (method, path)
                    continue
                assert response.status_code == 401, (method, path)
                assert response.headers["www-authenticate"] == "Bearer"
        for path in OPEN:
            assert call(stranger, "GET", path).status_code not in (401, 403, 500), path


@pytest.mark.parametrize("scope", get_args(Scope))
def test_each_scope_opens_just_its_routes(api, routes, scope):
    headers = api.key(scope)
    statuses = {name: call(api, *route, headers).status_code for name, *route in routes}
    admitted = {name for name, status in statuses.items() if status != 403}
    assert admitted == {name for name, scopes in SCOPES_OF.items() if scope in scopes}
    assert not {401, 500} & set(statuses.values())


def test_a_key_for_one_model_opens_no_route_of_another(api, routes):
    headers = api.key(*set(get_args(Scope)) - {"admin"}, models=["another"])
    for _, method, path in routes:
        if "{model}" in path:
            assert call(api, method, path, headers).status_code == 403, (method, path)


def test_the_description_says_which_routes_need_a_key(api):
    for path, operations in api.get("/openapi.json").json()["paths"].items():
        for operation in operations.values():
            assert bool(operation.get("security")) == (path not in OPEN), path
