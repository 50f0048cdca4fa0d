"""The main job, against whichever whytree is installed beside this Python."""

import subprocess
import sys
import time
from importlib.resources import files
from pathlib import Path

import httpx
import polars as pl

import whytree

assert Path(whytree.__file__).is_relative_to(sys.prefix), whytree.__file__
TABLE = (files("whytree.service.cli") / "demo_data" / "credit-g.csv").read_bytes()
FRAME = pl.read_csv(TABLE)
ROW = FRAME.drop("class").row(1, named=True)


def call(method, path, **request):
    return api.request(method, path, **request).raise_for_status().json()


command = [Path(sys.executable).with_name("whytree"), "serve", "--port", "0"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
    try:
        starting = next(line for line in server.stdout if "is starting on" in line)
        url = starting.split("is starting on ")[1].split(". ")[0]
        key = Path(".whytree/admin.key").read_text().strip()
        api = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=200)
        for _ in range(600):
            try:
                call("GET", "/readyz")
                break
            except httpx.TransportError:
                time.sleep(0.1)

        dataset = call("POST", "/v1/datasets", content=TABLE)
        order = {"dataset_id": dataset["id"], "target": "class"}
        job = call("POST", "/v1/models/credit/jobs", json=order)
        assert call("GET", f"/v1/jobs/{job['id']}?wait=180")["status"] == "succeeded"
        answer = call("POST", "/v1/models/credit/predict", json={"row": ROW})
        assert call("GET", f"/v1/decisions/{answer['id']}")["path"] == answer["path"] != []
        assert (
            call("GET", "/v1/models/credit/versions/1/pruning-path")["entries"][-1]["leaves"] == 1
        )
    finally:
        server.terminate()

in_library = whytree.TreeClassifier().fit(FRAME.drop("class"), FRAME["class"]).decide(ROW)
assert {name: answer[name] for name in in_library} == in_library
print(in_library)
