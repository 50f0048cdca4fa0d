"""What a team would write by hand: FastAPI over scikit-learn, or over ONNX Runtime."""

import gc
import os
from pathlib import Path

import joblib
import numpy as np
import onnxruntime
from fastapi import FastAPI
from pydantic import BaseModel

FOLDER = Path(os.environ["PEER_FOLDER"])
TREE = joblib.load(FOLDER / "tree.joblib")
NAMES = [f"x{at}" for at in range(TREE.n_features_in_)]
OPTIONS = onnxruntime.SessionOptions()
OPTIONS.intra_op_num_threads = 1
SESSION = onnxruntime.InferenceSession(FOLDER / "tree.onnx", OPTIONS)

app = FastAPI()


class Request(BaseModel):
    row: dict[str, float]


class Answer(BaseModel):
    probabilities: list[float]
    path: list[int] = []


@app.post("/scikit-learn")
async def with_scikit_learn(request: Request) -> Answer:
    row = np.array([[request.row[name] for name in NAMES]])
    path = TREE.decision_path(row).indices.tolist()
    return Answer(probabilities=TREE.predict_proba(row)[0].tolist(), path=path)


@app.post("/onnx")
async def with_onnx_runtime(request: Request) -> Answer:
    row = np.array([[request.row[name] for name in NAMES]], np.float32)
    return Answer(probabilities=SESSION.run(["probabilities"], {"X": row})[0][0].tolist())


gc.freeze()
