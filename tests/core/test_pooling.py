"""Rare values of a many-valued category share a learned branch, which new values also take."""

import sqlite3
from contextlib import closing
from functools import cache

import numpy as np
import orjson
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from tests.core import contract
from tests.core.oracle import holds
from tests.core.runnable import assert_python_agrees, assert_sql_agrees
from tests.core.test_many_values import LEARNERS, held_out
from whytree import TreeClassifier
from whytree.core.explain.counterfactuals import counterfactuals
from whytree.core.export import export
from whytree.core.model import artifact
from whytree.core.model.regions import region_of
from whytree.core.predict.table import score


def patients(seed, rows=850):
    """Twenty common complaints and hundreds of rare spellings, which are the riskier."""
    random = np.random.default_rng(seed)
    kind, age = random.integers(20, size=rows), random.integers(20, 90, size=rows)
    is_rare = random.random(rows) < 0.35
    rare = np.char.add("typo ", random.integers(2000, size=rows).astype(str))
    complaint = np.where(is_rare, rare, np.char.add("pain ", kind.astype(str)))
    log_odds = np.where(is_rare, 2, kind % 3 * 2 - 3) + (age - 55) / 20
    return pl.DataFrame({"complaint": complaint, "age": age}), log_odds > random.logistic(size=rows)


def passengers(seed, rows=2400):
    """Families share a ticket, and much of their fate. The later ones are all new."""
    random = np.random.default_rng(seed)
    family = np.arange(rows).repeat(random.geometric(0.45, rows))[:rows]
    fare, female = random.normal(size=rows)[family], random.random(rows) < 0.4
    log_odds = fare + 2 * female - 1 + 2 * random.normal(size=rows)[family]
    X = pl.DataFrame({"booking": family.astype(str), "fare": fare, "female": female})
    return X, log_odds > random.logistic(size=rows)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("learner", LEARNERS)
def test_a_ticket_that_families_share_does_no_harm(learner, seed):
    X, y = passengers(seed)
    auc, fallbacks = held_out(learner, X, y, 1000)
    assert auc > held_out(learner, X.drop("booking"), y, 1000)[0] - 0.015
    assert fallbacks < 0.01


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("learner", LEARNERS)
def test_new_spellings_get_what_was_learned_from_the_rare_ones(learner, seed):
    X, y = patients(seed, 2000)
    assert held_out(learner, X, y, 850)[1] < 0.01
    model = LEARNERS[learner]().fit(X[:850], y[:850]).model_
    rare = X.filter(pl.col("complaint").str.starts_with("typo"))["complaint"][0]
    rows = [{"complaint": text, "age": 55} for text in ("never seen", rare, "pain 0")]
    new, seen, common = answers = list(map(model.decide, rows))
    assert new.probabilities == seen.probabilities
    assert new.probabilities["true"] > common.probabilities["true"] + 0.1
    codes = [[each.code for each in answer.warnings].count("rare_category") for answer in answers]
    assert codes == [1, 1, 0]
    assert not new.fallback
    assert score(model, pl.DataFrame(rows)).values[:, 1].tolist() == [
        answer.probabilities["true"] for answer in answers
    ]
    assert all(
        holds(step, step.value) for row in rows for path in model.paths(row) for step in path
    )
    saved = artifact.dumps(model)
    assert b"typo" not in saved
    assert orjson.loads(saved)["format"] == 2
    assert artifact.loads(saved).decide(rows[0]) == new


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_feature_with_no_rare_values_falls_back_on_a_new_one(learner):
    X, y = patients(0, 2000)
    common = X["complaint"].str.starts_with("pain").to_numpy()
    model = LEARNERS[learner]().fit(X.filter(common), y[common])
    assert model.decide({"complaint": "never seen", "age": 55}).fallback


def repeat_loans(seed, customers=500):
    """Twelve loans to each customer, whose postcode is noise."""
    random, who = np.random.default_rng(seed), np.arange(customers).repeat(12)
    debt, postcode = random.normal(size=len(who)), random.integers(400, size=customers)[who]
    log_odds = 0.7 * debt + 1.5 * random.normal(size=customers)[who] - 1
    X = pl.DataFrame({"holder": who, "zip": np.char.add("z", postcode.astype(str)), "debt": debt})
    return X, log_odds > random.logistic(size=len(who))


@pytest.mark.parametrize("seed", range(3))
def test_a_postcode_that_stands_for_a_customer_is_pooled_and_does_no_harm(seed):
    (X, y), (later, truth) = repeat_loans(seed), repeat_loans(seed + 10)

    def auc(*columns):
        tree = TreeClassifier().fit(X.select("holder", *columns), y, group="holder")
        return roc_auc_score(truth, tree.predict_proba(later.select(columns))[:, 1])

    assert auc("zip", "debt") > auc("debt") - 0.01


def test_a_few_large_groups_make_no_value_rare():
    X, y = patients(0, 2000)
    tree = TreeClassifier().fit(X.with_columns(ward=np.arange(2000) % 4), y, group="ward")
    assert len(tree.model_.schema.feature("complaint").categories) == 20


@pytest.mark.parametrize("given", [{"pruning": "none"}, {"algorithm": "c4.5", "pruning": "cv"}])
def test_the_textbook_trees_keep_every_value(given):
    X, y = patients(0, 300)
    feature = TreeClassifier(**given).fit(X, y).model_.schema.feature("complaint")
    assert set(feature.categories) == set(X["complaint"])


@cache
def deep_tree(kind):
    """It splits on the pooled feature many times. Its rows include rare, new and missing values."""
    random = np.random.default_rng(0)
    common = {"text": 16, "long lists": 90, "numbers": 16, "all rare": 0}[kind]
    code = np.r_[np.arange(common).repeat(60), 1000 + np.arange(600) // 2, [-1] * 150]
    x = random.normal(size=len(code))
    effect = np.where(code < 0, 3, np.where(code < 1000, (code % 4 - 1.5) * 2, -0.5))
    y = effect * np.sign(x + 1) + x > random.logistic(size=len(code))
    label = int if kind == "numbers" else "v{}".format
    labels = [None if each < 0 else label(each) for each in code.tolist()]
    tree = TreeClassifier(categorical_features=["c"]).fit(pl.DataFrame({"c": labels, "x": x}), y)
    values = [*map(label, [*range(min(common, 12)), 1000, 5000]), None]
    values += [] if kind == "numbers" else [" ", " V1", "v2 ", "V3", "V4"]
    return tree, [{"c": c, "x": x} for c in values for x in (-2.0, -0.5, 1.5, None)]


KINDS = pytest.mark.parametrize("kind", ["text", "long lists", "numbers", "all rare"])


@KINDS
def test_every_route_gives_one_answer(kind):
    tree, rows = deep_tree(kind)
    model = tree.prune(alpha=0).model_
    assert model.schema.feature("c").has_pool
    for clause in contract.CLAUSES[kind == "long lists" :]:  # a long list is only counted
        clause(model, rows)
    assert_python_agrees(model, rows)
    types = {"number": "REAL", "category": "INTEGER" if kind == "numbers" else "TEXT"}
    with closing(sqlite3.connect(":memory:")) as database:
        assert_sql_agrees(database, model, rows, types)


@KINDS
def test_rules_candidates_and_counterfactuals_are_true_of_pooled_values(kind):
    tree, rows = deep_tree(kind)
    model = tree.model_
    clean = model.schema.feature("c").clean
    leaves = np.flatnonzero(model.tree.child_count == 0).tolist()
    regions = {leaf: region_of(model.schema, model.tree, leaf).values() for leaf in leaves}
    for row in (row for row in rows if row["x"] is not None and row["c"] == clean(row["c"])):
        answer = model.decide(row)
        inside = [at for at in leaves if all(s.holds(row[s.feature]) for s in regions[at])]
        assert inside == [answer.leaf.node]
        assert [found["decision"] for found in counterfactuals(model, row)] == [
            "false" if answer.prediction else "true"
        ]
    wording = "c is present" if kind == "all rare" else "other than"
    assert all(wording in export(model, form) for form in ("text", "dot"))
    assert "no branch" not in export(model, "rules").split("stops short")[-1]
    text = export(model, "text")
    for node in np.flatnonzero(model.tree.feature == 0).tolist():
        (chosen,) = (each for each in tree.candidates(node) if each.chosen)
        assert all(f"] {branch} →" in text for branch in chosen.branches)
