"""Edited trees, against an oracle that reads the exported conditions and recounts with polars."""

import json
import pickle
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone

import whytree
from tests.core.tables import random_table
from whytree import DataError, ParameterError, TreeClassifier, TreeRegressor
from whytree.core.model import artifact

pytestmark = pytest.mark.filterwarnings("ignore::whytree.WhytreeWarning")

LEVELS = ["red", "green", "blue", "black", "white"]


def nodes_of(tree):
    return json.loads(tree.export("json"))["nodes"]


def holds(X, condition):
    column, operand = X[condition["feature"]], condition["operand"]
    if condition["operator"] in ("missing", "present"):
        return (column.is_null() == (condition["operator"] == "missing")).to_numpy()
    if column.dtype.is_temporal():
        operand = pl.Series([operand]).str.to_datetime().cast(column.dtype)[0]
    compare = {
        "<=": lambda: column <= operand,
        ">": lambda: column > operand,
        "in": lambda: column.is_in(operand),
        "not in": lambda: ~column.is_in(operand),
    }
    return compare[condition["operator"]]().fill_null(condition["or_missing"]).to_numpy()


def assert_recounted(tree, X, y, weights=None):
    """Every node has the counts and the value of the rows that meet its conditions."""
    weights = np.ones(len(y)) if weights is None else weights
    nodes, here = nodes_of(tree), {0: np.ones(len(y))}
    for node, value in zip(nodes, tree.model_.tree.raw_value, strict=True):
        share = here[node["node"]]
        assert node["samples"] == pytest.approx(share.sum())
        if "counts" in node:
            of_class = [(y == name).to_numpy() for name in node["counts"]]
            assert list(node["counts"].values()) == pytest.approx([share @ c for c in of_class])
            assert value == pytest.approx(
                [np.average(c, weights=share * weights) for c in of_class]
            )
        else:
            assert node["mean"] == pytest.approx(np.average(y, weights=share * weights))
        parts = [share * holds(X, nodes[child]["condition"]) for child in node["children"]]
        lost = share - sum(parts)
        assert not node["children"] or node["missing"] == "blend" or not lost.any()
        for child, part in zip(node["children"], parts, strict=True):
            here[child] = part + lost * (part @ weights) / (sum(parts) @ weights)
    assert artifact.model_hash(artifact.loads(artifact.dumps(tree.model_))) == artifact.model_hash(
        tree.model_
    )


def random_edit(random, tree, X):
    nodes = nodes_of(tree)
    node = nodes[int(len(nodes) * random.random() ** 2)]
    edit = {
        "node": node["node"],
        "action": random.choice(["collapse", "grow", *["split"] * 6]).item(),
    }
    if edit["action"] != "split":
        return edit
    name = (
        node["feature"] if node["feature"] and random.random() < 0.6 else random.choice(X.columns)
    )
    values = X[name].drop_nulls().sample(2, seed=int(random.integers(1000))).to_list()
    edit["feature"] = str(name)
    if random.random() < 0.25:
        return edit
    if X[name].dtype in (pl.String, pl.Boolean):
        return edit | {"categories": values}
    return edit | {"threshold": values[0].isoformat() if X[name].dtype.is_temporal() else values[0]}


@pytest.mark.parametrize(
    ("seed", "estimator"),
    list(
        enumerate(
            [
                TreeClassifier(cv=2, min_samples_leaf=3),
                TreeClassifier(pruning="none", max_depth=4, criterion="entropy"),
                TreeRegressor(pruning="none", max_leaf_nodes=12, shrinkage=4.0),
                TreeRegressor(pruning="none", max_depth=3),
                TreeClassifier(algorithm="id3", max_depth=3),
                TreeClassifier(algorithm="c4.5"),
            ]
        )
    ),
)
def test_edits_of_edits_have_the_counts_of_their_rows(seed, estimator):
    task = "regression" if isinstance(estimator, TreeRegressor) else "classification"
    X, y = random_table(seed, 200, task, classes=2 + seed % 2)
    X = X.with_columns(pl.col("colour").cast(pl.Enum(LEVELS))) if seed % 3 == 0 else X
    random = np.random.default_rng(seed)
    weights = random.integers(1, 5, len(y)) / 3 if seed % 2 else None
    tree, made = clone(estimator).fit(X, y, weights), 0
    plain = X.with_columns(pl.col("colour").cast(pl.String))
    for _ in range(ROUNDS := 20):
        with suppress(ParameterError):
            tree, made = tree.edit([random_edit(random, tree, X)]), made + 1
            assert_recounted(tree, plain, y, weights)
    assert made > ROUNDS / 4
    assert tree.candidates(0)
    assert_recounted(clone(tree).fit(X, y, weights), plain, y, weights)


@pytest.mark.parametrize("seed", range(2))
def test_no_edit_nor_a_fit_around_it_lets_a_constraint_break(seed):
    X, y = random_table(seed, 200)
    monotone = {"of_class": "class1", "raises": ["amount"], "lowers": ["count"]}
    tree = TreeClassifier(pruning="none", max_depth=4, shrinkage=3.0, monotone=monotone).fit(X, y)
    random, trees = np.random.default_rng(seed), []
    for _ in range(12):
        with suppress(ParameterError):
            trees.append(tree := tree.edit([random_edit(random, tree, X)]))
    assert_recounted(tree, X, y)
    assert any(each.model_.tree.observed is not None for each in trees)
    for each in (*trees, clone(tree).fit(X, y)):
        for name, sign in {"amount": 1, "count": -1}.items():
            values = X[name].drop_nulls().sort()[::12]
            rows = pl.concat([X.with_columns(pl.lit(v).alias(name)) for v in values])
            scores = each.predict_proba(rows)[:, 1].reshape(len(values), -1)
            assert (sign * np.diff(scores, axis=0) >= -1e-12).all()


@pytest.mark.parametrize("algorithm", ["cart", "id3", "c4.5"])
def test_choosing_a_candidate_makes_the_split_that_was_shown(algorithm):
    X, y = random_table(11, 200)
    X = X.with_columns(pl.col("region").cast(pl.Enum(LEVELS)))
    tree = TreeClassifier(algorithm=algorithm, cv=2, max_depth=3).fit(X, y)
    offered = [(node, each) for node in (0, 2) for each in tree.candidates(node)]
    assert len(offered) >= 5
    for node, candidate in offered:
        edit = {"node": node, "action": "split", "feature": candidate.feature}
        nodes = nodes_of(tree.edit([edit]))
        made = tuple(nodes[child]["condition"]["text"] for child in nodes[node]["children"])
        assert made == candidate.branches


@pytest.fixture(scope="module")
def loans():
    random = np.random.default_rng(3)
    X = pl.DataFrame(
        {
            "age": random.integers(18, 70, 600),
            "debt": random.integers(0, 100, 600),
            "job": random.choice(["clerk", "cook", "nurse", "pilot"], 600),
        }
    )
    risk = 2.0 * (X["age"] < 33) + X["debt"] / 60 + X["job"].is_in(["cook", "pilot"]) * 1.2
    y = pl.Series("repaid", np.where(risk + random.normal(size=600) * 0.5 > 2.3, "bad", "good"))
    return X, y, TreeClassifier(pruning="none", max_depth=3).fit(X, y)


def questions(tree):
    return [node["condition"]["text"] for node in nodes_of(tree)[1:]]


def first_about(tree, feature):
    return next(node["node"] for node in nodes_of(tree) if node["feature"] == feature)


def test_a_moved_threshold_changes_no_other_question_nor_the_original(loans):
    X, y, tree = loans
    before = questions(tree)
    edited = tree.edit([{"node": 0, "action": "split", "threshold": 35}])
    assert before[:2] == ["age <= 32.5", "age > 32.5"]
    assert questions(edited) == ["age <= 35", "age > 35", *before[2:]]
    assert questions(tree) == before
    assert not any(each.chosen for each in edited.candidates(0))
    shuffled = np.random.default_rng(0).permutation(len(y))
    again = clone(tree).fit(X[shuffled], y[shuffled])
    again = again.edit([{"node": 0, "action": "split", "threshold": 35}])
    assert artifact.model_hash(again.model_) == artifact.model_hash(edited.model_)


def test_listing_either_branchs_categories_gives_the_same_answers(loans):
    X, _, tree = loans
    node = first_about(tree, "job")
    for listed in (["cook", "pilot"], [" Clerk", "nurse"]):
        edited = tree.edit([{"node": node, "action": "split", "categories": listed}])
        assert edited.predict_proba(X) == pytest.approx(tree.predict_proba(X))


def test_numbers_are_those_of_the_pruned_tree_for_every_edit_of_a_request(loans):
    X, y, tree = loans
    small = tree.prune(leaves=5)
    last = max(node["node"] for node in nodes_of(small) if node["children"])
    leaf = next(n for n in nodes_of(small) if not n["children"] and n["parent"] != last)
    edits = [
        {"node": last, "action": "collapse"},
        {"node": leaf["node"], "action": "split", "feature": "debt", "threshold": 12},
    ]
    edited = small.edit(edits)
    assert_recounted(edited, X, y)
    gone = {
        nodes_of(small)[child]["condition"]["text"] for child in nodes_of(small)[last]["children"]
    }
    assert set(questions(edited)) >= set(questions(small)) - gone | {"debt <= 12", "debt > 12"}
    assert edited.get_n_leaves() == small.get_n_leaves()


def test_a_learned_split_that_loses_its_rows_goes_but_one_set_by_hand_is_defended(loans):
    X, _, tree = loans
    stump = tree.prune(leaves=2)
    two = stump.edit([{"node": 2, "action": "split", "feature": "age", "threshold": 40}])
    with pytest.raises(ParameterError, match="set by hand at node 2"):
        two.edit([{"node": 0, "action": "split", "threshold": 45}])
    both = two.edit([{"node": n, "action": "split", "threshold": 45 + 5 * n} for n in (2, 0)])
    assert questions(both) == ["age <= 45", "age > 45", "age <= 55", "age > 55"]

    learned = TreeRegressor(pruning="none", max_depth=2).fit(X[["age"]], X["age"])
    with pytest.warns(whytree.WhytreeWarning, match="removed: those that were numbered 2"):
        moved = learned.edit([{"node": 0, "action": "split", "threshold": 65}])
    assert moved.get_n_leaves() == 3
    assert_recounted(moved, X, X["age"])


@pytest.mark.parametrize(
    ("edit", "code", "remedy"),
    [
        ({"node": 99, "action": "collapse"}, "unknown_node", "0 to 14"),
        ({"node": 14, "action": "collapse"}, "invalid_edit", "collapse the node above"),
        ({"node": 14, "action": "split", "threshold": 3}, "invalid_edit", "Name the feature"),
        ({"node": 0, "action": "split", "threshold": 69}, "empty_branch", "between 18 and 69"),
        ({"node": 1, "action": "split", "feature": "age", "threshold": 40}, "empty_branch", "32.5"),
        ({"node": 0, "action": "split", "feature": "agee"}, "unknown_feature", "'age'"),
        ({"node": 0, "action": "split", "categories": [20]}, "invalid_edit", "Give a threshold"),
        (
            {"node": 0, "action": "split", "feature": "job", "categories": ["cooks"]},
            "unknown_category",
            "'cook'",
        ),
        (
            {"node": 2, "action": "split", "feature": "age", "threshold": 32.7},
            "empty_branch",
            "Choose",
        ),
        ({"node": 0, "action": "grow", "threshold": 3}, "invalid_edit", "for the action split"),
    ],
)
def test_a_bad_edit_is_refused_with_its_remedy(loans, edit, code, remedy):
    with pytest.raises(ParameterError, match=remedy) as refusal:
        loans[2].edit([edit])
    assert refusal.value.code == code


def test_a_loaded_tree_is_edited_only_with_its_own_rows(loans):
    X, y, tree = loans
    loaded, edits = pickle.loads(pickle.dumps(tree)), [{"node": 1, "action": "collapse"}]
    with pytest.raises(DataError, match="Give edit X and y"):
        loaded.edit(edits)
    with pytest.raises(DataError, match="not the rows"):
        loaded.edit(edits, X[1:], y[1:])
    assert loaded.edit(edits, X, y).export() == tree.edit(edits).export()


@pytest.mark.parametrize("pruning", ["cv", "error", "none"])
def test_fitting_again_keeps_even_a_useless_split_and_learns_the_rest(loans, pruning):
    X, y, _ = loans
    X = X.with_columns(noise=pl.int_range(len(X)) % 7)
    first = TreeClassifier(pruning=pruning, cv=2, max_leaf_nodes=9).fit(X, y)
    edited = first.edit([{"node": 0, "action": "split", "feature": "noise", "threshold": 2}])
    edited = edited.edit([{"node": 1, "action": "collapse"}])
    again = clone(edited).fit(X[:400], y[:400])
    assert questions(again)[:2] == ["noise <= 2", "noise > 2"]
    assert nodes_of(again)[1]["children"] == []
    assert nodes_of(again)[2]["feature"] == "age"
    assert 3 <= again.get_n_leaves() <= 9
    assert again.pruning_path()[-1].leaves == again.prune(leaves=1).get_n_leaves() == 2
    assert_recounted(again, X[:400], y[:400])
    with pytest.raises(ParameterError, match="one of its branches has no rows"):
        clone(edited).fit(X.filter(X["noise"] > 2), y.filter(X["noise"] > 2))
    with pytest.raises(ParameterError, match="not a feature"):
        clone(edited).fit(X.drop("noise"), y)


def test_a_value_that_people_named_keeps_its_branch_when_it_becomes_rare():
    random = np.random.default_rng(0)
    towns = np.r_[random.integers(40, size=1500), 100 + np.arange(60)]
    X, y = pl.DataFrame({"town": [f"t{town}" for town in towns]}), pl.Series(towns % 2 == 0)
    tree = TreeClassifier(cv=2).fit(X, y)
    edit = {"node": 0, "action": "split", "feature": "town", "below": "collapse"}
    edited = tree.edit([edit | {"categories": ["t1", "t2", "t3"]}])
    later = (towns != 3) & ((towns != 2) | (np.cumsum(towns == 2) < 3))
    again = clone(edited).fit(X.filter(later), y.filter(later))
    for town, node in {"t1": 1, "t2": 1, "t3": 1, "t4": 2, "new": 2}.items():
        for each in (edited, again):
            assert (
                each.model_.tree.lineage(each.apply(pl.DataFrame({"town": [town]}))[0])[1] == node
            )
