"""A model's size is limited while it grows, and its file costs memory in proportion."""

import hashlib
import json
import random
import tracemalloc
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from whytree import BoostingRegressor
from whytree.core.errors import DataError, ModelFileError
from whytree.core.learn.learner import learn
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model import artifact
from whytree.core.model.size import SizeLimit, tree_bytes

PINNED = sorted(set((Path(__file__).parents[1] / "formats/0.1.0").glob("*.json")))
PINNED = [path for path in PINNED if path.name != "answers.json"]


def noise(limit=None, rows=400, progress=None, **params):
    rng = np.random.default_rng(0)
    labels = [f"c{at}" for at in rng.integers(50, size=rows)]
    frame = pl.DataFrame(rng.normal(size=(rows, 3))).with_columns(y=pl.Series(labels))
    params = Parameters(**params)
    training = TrainingSet.from_frame(frame, "y", params, "classification")
    if limit:
        training = replace(training, size_limit=SizeLimit(limit, "THE_LIMIT"))
    return learn(training, params, progress=progress)


@cache
def large_tree():
    return noise(rows=2000, pruning="none")


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "params",
    [
        {"pruning": "none"},
        {"algorithm": "id3"},
        {"algorithm": "forest", "n_estimators": 3},
        {"algorithm": "boosting", "n_estimators": 2},
    ],
    ids=str,
)
def test_the_limit_is_the_size_of_the_trees(params):
    model = noise(**params)
    size = sum(map(tree_bytes, model.trees))
    held = sum(array.nbytes for tree in model.trees for array in tree.arrays().values())
    assert size == held + 2048 * len(model.trees)
    file = artifact.dumps(noise(size, **params))
    assert artifact.dumps(artifact.loads(file, SizeLimit(size))) == file == artifact.dumps(model)
    with pytest.raises(DataError, match="raise THE_LIMIT"):
        noise(size - 1, **params)
    with pytest.raises(DataError, match="raise THE_LIMIT"):
        artifact.loads(file, SizeLimit(size - 1, "THE_LIMIT"))


@pytest.mark.parametrize(
    "params",
    [
        {"pruning": "none", "rows": 30_000},
        {"algorithm": "id3", "rows": 5000},
        {"algorithm": "forest", "n_estimators": 10_000},
        {"algorithm": "boosting", "n_estimators": 10_000},
    ],
    ids=str,
)
def test_growing_stops_long_before_the_end(params):
    done = [0.0]
    with pytest.raises(DataError, match="more than 500,000 bytes"):
        noise(500_000, progress=done.append, n_jobs=1, **params)
    assert max(done) < 0.5


def test_a_file_costs_memory_in_proportion():
    model = large_tree()
    size, file = tree_bytes(model.tree), artifact.dumps(model)
    assert peak_of(lambda: artifact.dumps(model)) < 2 * size
    assert peak_of(lambda: artifact.loads(file)) < 2.5 * size


def hash_of(document):
    hashed = {key: document[key] for key in document.keys() - {"hash", "candidates"}}
    text = json.dumps(hashed, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def test_a_file_of_many_chunks_has_the_hash_of_its_whole_json_in_any_layout():
    model = large_tree()
    file = artifact.dumps(model)
    document = json.loads(file)
    assert document["hash"] == hash_of(document) == artifact.model_hash(model)
    assert document["grown"]["value"] == model.tree.value.tolist()
    loaded = artifact.loads(json.dumps(document, indent=1, sort_keys=True))
    assert json.loads(artifact.dumps(loaded)) == document


@pytest.mark.parametrize("path", PINNED, ids=lambda path: path.stem)
def test_the_first_release_s_files_are_written_again_byte_for_byte(path):
    assert artifact.dumps(artifact.loads(path.read_bytes())) == path.read_bytes()


ODD = [
    None,
    True,
    -1,
    2**70,
    1e308,
    "",
    "present",
    "é" * 5000,
    [],
    [[]],
    [[1], [1, 2]],
    {},
    {"a": []},
]


def places(value):
    keys = value if isinstance(value, dict) else range(len(value))[:3]
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize("path", PINNED, ids=lambda path: path.stem)
def test_odd_values_under_a_true_hash_are_refused_or_harmless(path):
    rng, refused = random.Random(path.stem), []
    for _ in range(40):
        document = json.loads(path.read_bytes())
        holder, key = rng.choice(list(places(document)))
        holder[key] = rng.choice(ODD)
        try:
            model = artifact.loads(json.dumps(document | {"hash": hash_of(document)}))
        except ModelFileError as error:
            refused.append(error.message)
        else:
            model.prepare()
            artifact.loads(artifact.dumps(model))
    assert len(refused) > 10
    assert max(map(len, refused)) < 300


def test_only_json_with_the_same_contents_survives_edits_of_its_bytes():
    rng, file = random.Random(0), artifact.dumps(noise(rows=60, pruning="none", max_depth=2))
    marks = [at for at, byte in enumerate(file) if byte in b'[]{}:,"']
    opened = 0
    for _ in range(600):
        at, mark = rng.choice(marks), rng.choice([b"", b" ", *(bytes([m]) for m in b'[]{}:,"\\0')])
        edited = file[:at] + mark + file[at + rng.randrange(2) :]
        try:
            artifact.loads(edited)
        except ModelFileError:
            continue
        opened += 1
        assert json.loads(edited) == json.loads(file)
    assert opened > 10


@pytest.mark.parametrize("start", ["", '{"params":', '{"params":["', '{"grown":{"value":[['])
@pytest.mark.parametrize("pump", ["[", '"', '\\"', " ", "] ", "1", "0,", "[],"])
def test_a_long_run_of_anything_is_refused(start, pump):
    with pytest.raises(ModelFileError):
        artifact.loads(start + pump * 200_000)


@pytest.mark.parametrize("algorithm", ["forest", "boosting"])
def test_an_ensemble_is_stopped_by_the_size_of_its_routes(algorithm):
    """Each split on a pooled feature routes all 200 towns, which outweighs its nodes."""
    rng = np.random.default_rng(0)
    towns = np.r_[np.arange(200).repeat(10), 200:220]
    frame = pl.DataFrame({"town": [f"t{at}" for at in towns], "y": rng.normal(size=220)[towns]})
    params = Parameters(algorithm=algorithm, n_estimators=150, max_leaf_nodes=8, n_jobs=1)
    training, done = TrainingSet.from_frame(frame, "y", params), []
    with pytest.raises(DataError, match="takes more than"):
        learn(replace(training, size_limit=SizeLimit(300_000)), params, progress=done.append)
    assert done[-1] < 0.5


@pytest.mark.parametrize("limit", [{"min_samples_leaf": 200}, {"max_depth": 3}], ids=str)
def test_boosting_takes_no_room_for_leaves_that_it_cannot_reach(limit):
    X = np.random.default_rng(0).normal(size=(2000, 10))
    boosting = BoostingRegressor(n_estimators=1, max_leaf_nodes=10**6, **limit).fit(X, X[:, 0])
    assert peak_of(lambda: boosting.fit(X, X[:, 0])) < 10 * 2**20
