"""What the worst legal request of each route costs another caller, who makes single decisions."""

import gzip
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import orjson
import polars as pl

from benchmarks import tables
from benchmarks.load import load
from benchmarks.measure import at_most, duration, heading
from benchmarks.scratch import Scratch
from benchmarks.service import PREDICT, frame_of, tail, trained_server
from tests.service.monitoring.filling import await_counts
from tests.support.api import Api, bearer, body_of
from tests.support.databases import ADMIN_KEY
from whytree.service.infra.database import Database
from whytree.service.infra.limits import MIB, Limits
from whytree.service.worker.jit_warmup import warm_up

LIMITS = Limits()
SHORTEST_WINDOW = 1.0  # seconds of decisions that are measured around each request
BENCH, LARGE, WIDE, FOREST = (f"/v1/models/{name}" for name in ("bench", "large", "wide", "forest"))
JSON = "application/json"


class Case(NamedTuple):
    route: str
    """Its id in the API's description, or "console"."""
    what: str
    request: str
    body: Any = None
    status: int = 200
    headers: dict[str, str] | None = None


def run(quick: bool) -> None:
    """It has one size, since most of its requests are as large as the limits allow."""
    warm_up()
    rows = frame_of(*tables.numeric(100_000))[:10_000].drop("y").to_dicts()
    bodies = [{"row": row} for row in rows[:1000]]
    with (
        tempfile.TemporaryDirectory() as root,
        trained_server(settings := Scratch(root).settings()) as server,
        ThreadPoolExecutor(1, initializer=partial(os.nice, 19)) as sender,  # wrk shares its core
    ):
        api, decisions = server.api, partial(load, server.url + PREDICT, bodies, 1)
        known = furnish(api, rows)
        with closing(Database(settings)) as db:
            await_counts(db, "bench")  # or the worker's backlog would raise the idle figure
        os.sync()
        idle = statistics.median(decisions(1, ADMIN_KEY).p99 for _ in range(5))
        heading(f"Single decisions beside one request. Alone, their p99 is {duration(idle)}")
        routes = {
            operation["operationId"]
            for path in body_of(api.get("/openapi.json"))["paths"].values()
            for operation in path.values()
        }
        for case in cases(api, rows, known):
            routes.discard(case.route)
            content = case.body if isinstance(case.body, bytes | None) else orjson.dumps(case.body)
            sending = partial(sender.submit, send, api, case, content)
            sent = []
            beside = decisions(
                600, ADMIN_KEY, during=lambda s=sending, a=sent: a.append(s().result())
            )
            work = f"`{case.route}`: {case.what}, {duration(sent[0])}"
            at_most(work, tail(beside), "alone", beside.p99 / idle, 20)
            finish_jobs(api)
        if routes:
            raise RuntimeError(f"These routes have no case: {', '.join(sorted(routes))}.")


def send(api: Api, case: Case, content: bytes | None) -> float:
    """How long the request took. It returns no sooner than the shortest window ends."""
    time.sleep(0.05)
    started, headers = time.perf_counter(), {"Content-Type": JSON, **(case.headers or {})}
    with api.stream(*case.request.split(), content=content, headers=headers, timeout=600) as answer:
        if answer.status_code != case.status:
            raise RuntimeError(f"{case.route}: {answer.status_code} {answer.read()[:500]!r}")
        for _ in answer.iter_raw():
            pass
    took = time.perf_counter() - started
    time.sleep(max(SHORTEST_WINDOW - took, 0))
    return took


def finish_jobs(api: Api) -> None:
    for job in body_of(api.get("/v1/jobs", params={"limit": 3}))["items"]:
        if job["status"] in ("queued", "running"):
            api.get(f"/v1/jobs/{job['id']}", params={"wait": 110})


def furnish(api: Api, rows: list[Any]) -> dict[str, Any]:
    """Large models, datasets and records for the cases to be about."""
    chance = np.random.default_rng(0)
    X, y = tables.numeric(50_000)
    noisy = frame_of(X, chance.permutation(y)).with_columns(
        x0="c" + pl.Series(chance.integers(9000, size=len(y))).cast(pl.String)
    )
    wide = frame_of(*tables.numeric(1000, LIMITS.columns - 1))
    known = {"large": api.upload(noisy), "wide": api.upload(wide), "wide_rows": wide.to_dicts()}
    for leaves in (1, 2):
        params = {"pruning": "none", "min_samples_leaf": leaves}
        api.train("large", dataset_id=known["large"], target="y", params=params)
    api.train("wide", dataset_id=known["wide"], target="y", params={"max_depth": 8})
    api.train(
        "forest",
        rows=frame_of(X, y)[:20_000].to_dicts(),
        target="y",
        params={"algorithm": "forest"},
    )
    for _ in range(2):
        batch = {"rows": rows, "references": ["shared"] + [f"case-{n}" for n in range(9999)]}
        body_of(api.post(f"{BENCH}/predict/batch", json=batch))
    for _ in range(100):
        long = {"row": rows[0] | {"note": "n" * (MIB - 2000)}, "reference": "long"}
        known["long"] = body_of(api.post(f"{BENCH}/predict", json=long))["id"]
    known["large_row"] = noisy.drop("y").row(0, named=True)
    known["deep"] = body_of(api.post(f"{LARGE}/predict", json={"row": known["large_row"]}))["id"]
    return known


def cases(api: Api, rows: list[Any], known: dict[str, Any]) -> Iterator[Case]:
    """A generator, since some cases are about what earlier ones made."""
    yield from looking_back(api, known)  # first, before the measuring has lengthened the log
    yield from deciding(rows, known)
    yield from training(api, known)
    yield from looking_into_models(api, known)
    yield from reviewing_and_releasing(api, known)
    yield from administering(api, known)


def deciding(rows: list[Any], known: dict[str, Any]) -> Iterator[Case]:
    one, batch, row = f"POST {PREDICT}", f"POST {PREDICT}/batch", rows[0]
    yield Case(
        "predict",
        "a number of a million digits",
        one,
        {"row": row | {"x0": "1" * 10**6 + "x"}},
        422,
    )
    yield Case(
        "predict", "80,000 unknown keys", one, {"row": row | {f"k{n}": 0 for n in range(80_000)}}
    )
    yield Case(
        "predict", "25,000 unknown keys", one, {"row": row | {f"k{n}": 0 for n in range(25_000)}}
    )
    yield Case(
        "predict",
        "a large tree's first",
        f"POST {LARGE}/predict",
        {"row": known["large_row"], "version": 2},
    )
    yield Case("predict", "a forest's first", f"POST {FOREST}/predict", {"row": row})
    yield Case("predict_batch", "1,000 rows", batch, {"rows": rows[:1000]})
    yield Case("predict_batch", "10,000 rows", batch, {"rows": rows})
    yield Case(
        "predict_batch",
        "10,000 rows in 32 MiB",
        batch,
        {"rows": [r | {"note": "n" * 2700} for r in rows]},
    )
    yield Case(
        "predict_batch",
        "10,000 rows without values",
        f"POST {WIDE}/predict/batch",
        {"rows": [{}] * 10_000},
    )
    yield Case("predict_batch", "11 million empty objects", batch, {"rows": [{}] * 11_000_000}, 413)
    yield Case(
        "predict_batch",
        "a million empty references",
        batch,
        {"rows": [], "references": [""] * 10**6},
        422,
    )
    yield Case(
        "predict_batch",
        "500 rows for a forest",
        f"POST {FOREST}/predict/batch",
        {"rows": rows[:500]},
    )
    matrix = {
        "name": "x",
        "shape": [len(rows), 20],
        "datatype": "FP64",
        "data": [[*r.values()] for r in rows],
    }
    yield Case("infer", "10,000 rows", "POST /v2/models/bench/infer", {"inputs": [matrix]})
    packed = gzip.compress(b'{"inputs": [%b]}' % b",".join([b"NaN"] * 8_000_000))
    request, encoding = "POST /v2/models/bench/versions/1/infer", {"Content-Encoding": "gzip"}
    yield Case("infer_with_version", "32 MiB of NaN, gzipped", request, packed, 422, encoding)


def training(api: Api, known: dict[str, Any]) -> Iterator[Case]:
    csv = frame_of(*tables.numeric(200_000)).write_csv().encode()
    yield Case("upload_dataset", "80 MB", "POST /v1/datasets", csv, 201)
    narrow = pl.DataFrame(
        {f"c{n}": ["1/2/2027", "a", "1,5"][n % 3 :][:1] * 9 for n in range(LIMITS.columns)}
    )
    request = "POST /v1/datasets?date_order=dmy&decimal=,"
    yield Case("upload_dataset", "2,000 short columns", request, narrow.write_csv().encode(), 201)
    form = (
        b'--b\r\nContent-Disposition: form-data; name="file"; filename="t"\r\n\r\n%b\r\n--b--\r\n'
    )
    kind = {"Content-Type": "multipart/form-data; boundary=b"}
    yield Case("upload_dataset", "80 MB in a form", "POST /v1/datasets", form % csv, 201, kind)
    wide = f"/v1/datasets/{known['wide']}"
    yield Case("list_datasets", "a full page", "GET /v1/datasets?limit=1000")
    yield Case("describe_dataset", "2,000 columns", f"GET {wide}")
    yield Case("list_dataset_rows", "1,000 rows of 2,000 columns", f"GET {wide}/rows?limit=1000")
    recipe = {"target": "y", "params": {"max_depth": 1, "pruning": "none"}}
    yield Case(
        "train_model",
        "32 MiB of rows",
        f"POST {WIDE}/jobs",
        {"rows": known["wide_rows"][:550], **recipe},
        202,
    )
    unknown = {"dataset_id": known["wide"], "ignore": [f"k{n}" for n in range(10_000)], **recipe}
    yield Case("train_model", "10,000 unknown columns", f"POST {WIDE}/jobs", unknown, 422)
    added = {"rows": [known["large_row"] | {"y": 0}], "params": recipe["params"]}
    yield Case(
        "retrain_model", "a row added to a large dataset", f"POST {LARGE}/retrain", added, 202
    )
    compared = {"candidate": 2, "dataset_id": known["large"], "limit": 10_000}
    yield Case("compare_decisions", "two large trees", f"POST {LARGE}/compare", compared, 202)
    schedule = f"{BENCH}/schedules/rare"
    yield Case(
        "save_schedule",
        "on leap days",
        f"PUT {schedule}",
        {"cron": "0 0 29 2 *", "dataset_name": "none"},
    )
    yield Case("list_schedules", "a full page", f"GET {BENCH}/schedules?limit=1000")
    yield Case("get_schedule", "any", f"GET {schedule}")
    yield Case("delete_schedule", "any", f"DELETE {schedule}", status=204)


def looking_into_models(api: Api, known: dict[str, Any]) -> Iterator[Case]:
    large = f"{LARGE}/versions/1"
    tree = f"{body_of(api.get(large))['leaves']:,} leaves"
    file = api.get(f"{large}/file").content
    yield Case("get_model_file", f"{len(file) // MIB} MiB", f"GET {large}/file")
    file = api.get(f"{FOREST}/versions/1/file").content
    yield Case("publish_version", f"{len(file) // MIB} MiB", f"POST {FOREST}/versions", file, 201)
    yield Case("get_tree", tree, f"GET {large}/tree")
    yield Case("get_node", "9,000 categories", f"GET {large}/nodes/0")
    for form in ("json", "sql"):
        yield Case("export_tree", f"{tree} as {form}", f"GET {large}/export?format={form}")
    yield Case("get_pruning_path", tree, f"GET {large}/pruning-path")
    yield Case("prune_version", tree, f"POST {large}/prune", {"leaves": 1000}, 201)
    yield Case("change_policy", tree, f"POST {large}/policy", {"policy": {"adverse_class": 1}}, 201)
    yield Case("compare_versions", tree, f"GET {LARGE}/compare?candidate=2")
    yield Case("explain_row", tree, f"POST {LARGE}/explain", {"row": known["large_row"]})
    yield Case("explain_decision", tree, f"GET /v1/decisions/{known['deep']}/explain")
    yield Case("replay_decision", tree, f"POST /v1/decisions/{known['deep']}/replay")
    yield Case("list_versions", "of 2,000 columns", f"GET {WIDE}/versions?limit=1000")
    yield Case("get_version", "2,000 columns", f"GET {WIDE}/versions/1")
    yield Case("get_model_metadata", "2,000 columns", "GET /v2/models/wide")
    yield Case("get_version_metadata", "2,000 columns", "GET /v2/models/wide/versions/2")
    yield Case("check_model_ready", "a forest", "GET /v2/models/forest/ready")
    yield Case("check_version_ready", "a forest's first", "GET /v2/models/forest/versions/2/ready")
    for page in ("?whole=true", "/rules", "/regions", "/pruning", "/compare?version=2", "/try"):
        yield Case("console", f"{page}, {tree}", f"GET /console/models/large{page}")
    yield Case("console", "the form for 2,000 columns", f"GET /console/datasets/{known['wide']}")
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    yield Case(
        "console", "a stranger's form of 1 MiB", "POST /console/sign-in", b"&" * MIB, 401, form
    )


def looking_back(api: Api, known: dict[str, Any]) -> Iterator[Case]:
    long = f"/v1/decisions/{known['long']}"
    yield Case(
        "search_decisions", "records of 1 MiB", "GET /v1/decisions?reference=long&limit=1000"
    )
    yield Case("search_decisions", "a full page", "GET /v1/decisions?limit=1000")
    yield Case("search_decisions", "the whole log, in vain", "GET /v1/decisions?overridden=true")
    yield Case("get_decision", "1 MiB", f"GET {long}")
    yield Case(
        "override_decision",
        "1 MiB",
        f"POST {long}/override",
        {"decision": "review", "reason": "r"},
        201,
    )
    yield Case(
        "record_outcome",
        "a million digits",
        f"POST {long}/outcome",
        {"value": "1" * 10**6 + "x"},
        422,
    )
    outcomes = [{"reference": f"case-{n}", "value": n % 2} for n in range(10_000)]
    yield Case("record_outcomes", "10,000", f"POST {BENCH}/outcomes", {"outcomes": outcomes})
    file = pl.DataFrame(outcomes).with_columns(value=1 - pl.col("value")).write_csv().encode()
    yield Case("upload_outcomes", "10,000", f"POST {BENCH}/outcomes/file", file)
    yield Case("get_monitoring", "a first report", f"GET {BENCH}/monitoring")
    yield Case("export_decisions", "the whole log as CSV", "GET /v1/decisions/export?format=csv")
    yield Case("export_audit_log", "the whole log", "GET /v1/audit/export")
    yield Case("list_audit_events", "a full page", "GET /v1/audit/events?limit=1000")
    asked = {"challenger": 2, "limit": 10_000}
    yield Case("start_challenge", "a large tree", f"POST {LARGE}/challenges", asked, 202)
    job = body_of(api.get("/v1/jobs", params={"kind": "challenge"}))["items"]
    if job:
        yield Case(
            "list_challenge_changes",
            "a full page",
            f"GET {LARGE}/challenges/{job[0]['id']}/changes?limit=1000",
        )
    receipts = {"receipts": [api.audit_head()] * 100_000}
    yield Case("verify_audit_log", "100,000 receipts", "POST /v1/audit/verify", receipts, 202)
    yield Case("list_jobs", "with those receipts", "GET /v1/jobs?limit=1000")
    job = body_of(api.get("/v1/jobs", params={"limit": 1}))["items"][0]["id"]
    yield Case("get_job", "with those receipts", f"GET /v1/jobs/{job}")
    yield Case("cancel_job", "with those receipts", f"POST /v1/jobs/{job}/cancel", status=409)


def reviewing_and_releasing(api: Api, known: dict[str, Any]) -> Iterator[Case]:
    large, bench = f"{LARGE}/versions/1", f"{BENCH}/versions/1"
    yield Case("get_cutoffs", "any", f"GET {bench}/cutoffs?approval_rate=0.5")
    yield Case("get_dossier", "a large tree", f"GET {large}/dossier")
    yield Case("export_tree", "as PMML", f"GET {bench}/export?format=pmml")
    edits = {"edits": [{"action": "collapse", "node": 1}]}
    yield Case("edit_tree", "depth 8", f"POST {bench}/edits", edits, 202)
    api.post(f"{BENCH}/versions", content=api.get(f"{bench}/file").content)
    latest = max(each["version"] for each in body_of(api.get(f"{BENCH}/versions"))["items"])
    table = {"dataset_id": api.upload(frame_of(*tables.numeric(20_000)))}
    yield Case(
        "measure_version", "20,000 rows", f"POST {BENCH}/versions/{latest}/measure", table, 202
    )
    yield Case("list_reviews", "a full page by risk", "GET /v1/reviews?order=risk&limit=1000")
    yield Case("claim_next_review", "by risk", "POST /v1/reviews/next", {"order": "risk"})
    case = f"/v1/reviews/{body_of(api.get('/v1/reviews?limit=1'))['items'][0]['id']}"
    yield Case("claim_review", "any", f"POST {case}/claim", {})
    yield Case("release_review", "any", f"POST {case}/release", status=204)
    yield Case("get_evidence", "a large tree", f"GET /v1/decisions/{known['deep']}/evidence")
    yield Case(
        "get_evidence", "1 MiB, early in the log", f"GET /v1/decisions/{known['long']}/evidence"
    )
    yield Case("set_rollout", "a large tree", f"PUT {LARGE}/rollout", {"version": 2, "share": 0.1})
    yield Case("end_rollout", "any", f"DELETE {LARGE}/rollout", status=204)
    yield Case("require_approval", "any", f"PUT {WIDE}/approval", {"required": True})
    approver = body_of(api.post("/v1/keys", json={"name": "second", "scopes": ["promote"]}), 201)
    request, second = f"POST {WIDE}/versions/1/approvals", bearer(approver["key"])
    yield Case("approve_version", "2,000 columns", request, {"reason": "r"}, 201, second)
    request = "POST /v1/audit/acknowledgements"
    yield Case("acknowledge_alarm", "when there is none", request, {"reason": "r"}, 201)
    hook = {"url": str(api.base_url.join("/healthz")), "events": ["model.resumed"]}
    yield Case("create_webhook", "any", "POST /v1/webhooks", hook, 201)
    hook_path = f"/v1/webhooks/{body_of(api.get('/v1/webhooks'))['items'][0]['id']}"
    yield Case("describe_webhook", "any", f"GET {hook_path}")
    yield Case("list_deliveries", "none", f"GET {hook_path}/deliveries")
    yield Case("retry_deliveries", "none", f"POST {hook_path}/retry")
    yield Case("delete_webhook", "any", f"DELETE {hook_path}", status=204)


def administering(api: Api, known: dict[str, Any]) -> Iterator[Case]:
    yield Case("set_alias", "a large tree", f"PUT {LARGE}/aliases/live", {"version": 2})
    yield Case("roll_back_model", "a large tree", f"POST {LARGE}/rollback")
    api.put(f"{LARGE}/aliases/spare", json={"version": 1})
    yield Case("delete_alias", "any", f"DELETE {LARGE}/aliases/spare", status=204)
    yield Case("delete_version", "a forest", f"DELETE {FOREST}/versions/2", status=204)
    yield Case("delete_dataset", "a large one", f"DELETE /v1/datasets/{known['large']}", status=204)
    yield Case(
        "place_hold", "a model", "POST /v1/holds", {"model": "wide", "reason": "r" * 2000}, 201
    )
    for hold in body_of(api.get("/v1/holds"))["items"]:
        yield Case("release_hold", "a model", f"DELETE /v1/holds/{hold['id']}", status=204)
    yield Case(
        "erase_decisions", "100 records of 1 MiB", "POST /v1/erasures", {"reference": "long"}
    )
    yield Case("set_retention", "any", f"PUT {BENCH}/retention", {"days": 1})
    clock = {"log_time": "2000-01-01", "reason": "r"}
    yield Case("correct_audit_clock", "when it is right", "POST /v1/audit/clock", clock, 409)
    key = {"name": "k", "scopes": ["read"], "models": [f"{n:0100}" for n in range(1000)]}
    yield Case("create_key", "for 1,000 models", "POST /v1/keys", key, 201)
    spare = body_of(api.post("/v1/keys", json=key), 201)["id"]
    yield Case("revoke_key", "any", f"DELETE /v1/keys/{spare}")
    yield Case("describe_key", "for 1,000 models", f"GET /v1/keys/{spare}")
    for route, request in FIXED_COST.items():
        yield Case(route, "any", request)


FIXED_COST = {
    "suspend_model": f"POST {WIDE}/suspend",
    "resume_model": f"POST {WIDE}/resume",
    "list_models": "GET /v1/models?limit=1000",
    "get_model": f"GET {LARGE}",
    "get_alias": f"GET {LARGE}/aliases/live",
    "list_alias_moves": f"GET {LARGE}/aliases/live/history?limit=1000",
    "get_audit_head": "GET /v1/audit/head",
    "get_audit_clock": "GET /v1/audit/clock",
    "get_audit_checkpoint": "GET /v1/audit/checkpoint",
    "get_audit_alarm": "GET /v1/audit/alarm",
    "list_approvals": f"GET {WIDE}/versions/1/approvals",
    "list_webhooks": "GET /v1/webhooks",
    "list_holds": "GET /v1/holds?limit=1000",
    "get_retention": f"GET {BENCH}/retention",
    "list_keys": "GET /v1/keys?limit=1000",
    "get_metrics": "GET /metrics",
    "check_health": "GET /healthz",
    "check_readiness": "GET /readyz",
    "get_server_metadata": "GET /v2",
    "check_server_live": "GET /v2/health/live",
    "check_server_ready": "GET /v2/health/ready",
}
