"""Starting the peers."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import joblib
import numpy as np
import skl2onnx
import sklearn
from sklearn.tree import DecisionTreeClassifier

from tests.support.api import eventually
from tests.support.processes import free_port

MLSERVER = Path(".tools/mlserver")  # it pins an old FastAPI, so it has its own environment


def save_models(folder: Path, X: Any, y: Any) -> None:
    tree = DecisionTreeClassifier(max_depth=8).fit(X, y)
    graph = skl2onnx.to_onnx(tree, X[:1].astype(np.float32), options={"zipmap": False})
    joblib.dump(tree, folder / "tree.joblib")
    (folder / "tree.onnx").write_bytes(graph.SerializeToString())


@contextmanager
def fastapi(folder: Path) -> Iterator[str]:
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.peers.routes:app", "--no-access-log"]
    with _running([*command, "--port", str(port)], port, "/docs", PEER_FOLDER=str(folder)) as url:
        yield url


@contextmanager
def mlserver(folder: Path) -> Iterator[str]:
    if not (MLSERVER / "bin/mlserver").exists():
        uv = os.environ.get("UV", "uv")
        subprocess.run(
            [uv, "venv", "-q", "--clear", "--python", sys.executable, MLSERVER], check=True
        )
        wanted = ["mlserver", "mlserver-sklearn", f"scikit-learn=={sklearn.__version__}"]
        subprocess.run([uv, "pip", "install", "-q", "--python", MLSERVER, *wanted], check=True)
    port = free_port()
    ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port()}
    settings = {"host": "127.0.0.1", "debug": False, "parallel_workers": 0, **ports}
    settings["metrics_dir"] = str(folder / "metrics")
    model = {"name": "tree", "implementation": "mlserver_sklearn.SKLearnModel"}
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "model-settings.json").write_text(
        json.dumps(model | {"parameters": {"uri": "tree.joblib"}})
    )
    command = [str(MLSERVER.resolve() / "bin/mlserver"), "start", str(folder)]
    with _running(command, port, "/v2/models/tree/ready", cwd=folder) as url:
        yield f"{url}/v2/models/tree/infer"


@contextmanager
def _running(
    command: list[str], port: int, probe: str, cwd: Any = None, **env: str
) -> Iterator[str]:
    url, quiet = f"http://127.0.0.1:{port}", subprocess.DEVNULL

    def is_ready() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(url + probe).is_success
        return False

    with subprocess.Popen(
        command, cwd=cwd, env=os.environ | env, stdout=quiet, stderr=quiet
    ) as peer:
        try:
            eventually(is_ready)
            yield url
        finally:
            peer.terminate()
