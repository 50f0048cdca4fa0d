"""Model files: what is damaged is refused, with its cause."""

import json
import random

import pytest

from tests.core.tables import random_table
from whytree import ModelFileError, TreeClassifier, load
from whytree.core.model import artifact
from whytree.core.predict.table import score

X, Y = random_table(1)


@pytest.fixture(scope="module")
def tree():
    return TreeClassifier(pruning="none", max_depth=5).fit(X, Y)


def resealed(document):
    """As someone would who edits a file with care: the hash is no obstacle."""
    return json.dumps(document | {"hash": artifact.document_hash(document)})


def test_a_file_opens_as_the_estimator_that_was_saved(tree, tmp_path):
    tree.with_policy({"adverse_class": "class1"}).save(tmp_path / "tree.json")
    loaded = load(tmp_path / "tree.json")
    assert (loaded.predict_proba(X) == tree.predict_proba(X)).all()
    assert loaded.pruning_path() == tree.pruning_path()
    assert loaded.candidates(1) == tree.candidates(1)
    assert (loaded.max_depth, loaded.policy.adverse_class) == (5, "class1")
    assert [path.name for path in tmp_path.iterdir()] == ["tree.json"]


def detach_the_root(grown):
    grown["child_count"][0], grown["child_count"][-1] = 0, 2


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (detach_the_root, "cycle"),
        (lambda grown: grown["child_count"].__setitem__(-1, 2), "child is out of range"),
        (lambda grown: grown["feature"].__setitem__(0, 7), "feature index"),
        (lambda grown: grown["feature"].__setitem__(0, 2**40), "out of bounds"),
        (lambda grown: grown["feature"].__setitem__(-1, 0), "leaf"),
        (lambda grown: grown["missing_branch"].__setitem__(0, 2), "branch is out of range"),
        (lambda grown: grown["route_category"].__setitem__(0, 99), "category index"),
        (lambda grown: grown["route_branch"].__setitem__(0, -2), "branch is out of range"),
        (lambda grown: grown["threshold"].pop(), "threshold has the wrong size"),
        (lambda grown: grown["value"].__setitem__(0, [0.9, 0.9]), "sum to 1"),
        (lambda grown: grown.pop("samples"), "samples"),
    ],
)
def test_a_damaged_tree_is_refused(tree, damage, cause):
    document = json.loads(artifact.dumps(tree.model_))
    damage(document["grown"])
    with pytest.raises(ModelFileError, match=cause):
        artifact.loads(resealed(document))


def test_other_files_are_refused(tree):
    saved = artifact.dumps(tree.model_)
    document = json.loads(saved)
    for text, cause in [
        (saved[:-20], "not whole JSON"),
        (b"\x80\x04pickle", "not whole JSON"),
        ("[1]", "no format number"),
        (json.dumps(document | {"format": 99}), "Upgrade whytree"),
        (json.dumps(document | {"shrinkage": 3.0}), "edited after saving"),
    ]:
        with pytest.raises(ModelFileError, match=cause):
            artifact.loads(text)


def test_whatever_loads_after_random_damage_is_safe_to_run(tree):
    rng, saved, loaded = random.Random(0), artifact.dumps(tree.model_), 0
    for _ in range(400):
        document = json.loads(saved)
        array = rng.choice([item for item in document["grown"].values() if isinstance(item, list)])
        array[rng.randrange(len(array))] = rng.choice([-2, -1, 0, 1, 2, 3, 10**6, None, "present"])
        try:
            model = artifact.loads(resealed(document))
        except ModelFileError:
            continue
        loaded += 1
        ends = [model.decide(row).leaf.node for row in X[:30].to_dicts()]
        assert score(model, X[:30]).nodes.tolist() == ends
    assert 20 < loaded < 300
