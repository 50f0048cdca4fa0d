"""On each public table, under strict and loose bands, all that is said of a decision is true."""

import json

import numpy as np
import polars as pl
import pytest

from tests.core.reference import reference_path
from tests.core.truth import assert_reasons_are_true, replayed
from whytree.core.explain.counterfactuals import counterfactuals
from whytree.core.learn.learner import learn
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.names import protected_characteristic
from whytree.core.model.policy import Policy
from whytree.core.predict.table import score

TABLES = (
    *("credit-g", "adult", "bank-marketing", "credit-approval", "heart-cleveland"),
    *("pima-diabetes", "mushroom", "vote", "soybean", "titanic", "california-housing"),
    *("abalone", "iris", "weather.nominal", "weather.numeric"),
)


def public_model(name, **params):
    """A model, its inputs, and each row's adversity: its rarest class, or a low target."""
    manifest = json.loads(reference_path("data/manifest.json").read_text())
    table = next(each for each in manifest if each["name"] == name)
    frame = pl.read_csv(reference_path(f"data/{table['file']}"), infer_schema_length=None)
    target, given = table["target"], Parameters(**params)
    model = learn(TrainingSet.from_frame(frame, target, given, task=table["task"]), given)
    if model.classes is None:
        return model, frame.drop(target), {"adverse_direction": "low"}, -frame[target].to_numpy()
    rarest = min(model.classes, key=lambda label: (frame[target] == label).sum())
    return model, frame.drop(target), {"adverse_class": rarest}, frame[target].to_numpy() == rarest


def with_bands(model, X, adverse, approved):
    """Bands that approve about this share of the rows, and review a few more."""
    values = score(model, X).values
    if model.classes:
        values = values[:, model.classes.index(adverse["adverse_class"])]
    shares, names = np.array([approved, approved + 0.15]), ["approve", "review", "decline"]
    cuts = np.quantile(values, shares if model.classes else 1 - shares[::-1])
    cuts = np.minimum(cuts, 0.9) if model.classes else cuts
    names = names if model.classes else names[::-1]
    limits = [float(cuts[0]), float(max(cuts[1], cuts[0] + 0.01)), None]
    bands = [{"up_to": limit, "decision": name} for limit, name in zip(limits, names, strict=True)]
    return model.with_policy(Policy(bands=bands, **adverse))


def cells_of(model, X):
    """Each row's cell: rows in one answer every question of the tree alike."""
    tree, answers = model.tree, []
    for node in np.flatnonzero(tree.child_count).tolist():
        feature = model.schema.features[tree.feature[node]]
        column = X[feature.name]
        if feature.is_ordered:
            answers.append(column <= tree.threshold[node])
        else:
            routes = {feature.decode(code): branch for code, branch in tree.routes(node).items()}
            answers.append(column.replace_strict(routes | {None: -2}, default=-1))
    return pl.DataFrame({str(at): each for at, each in enumerate(answers)}).hash_rows()


def assert_moves_are_fair(X, outcomes, entry):
    for change in entry["changes"]:
        name, value, to = change["feature"], change["value"], change["to"]
        column = X[name]
        assert protected_characteristic(name) is None
        if not column.dtype.is_numeric():
            assert to in column
            continue
        assert (column - to).abs().min() <= max(0.02, 1 / len(X)) * np.ptp(
            column.drop_nulls().to_numpy()
        )
        if value is not None:  # it may not go the way that is clearly worse, from end to end
            known = column.is_not_null().to_numpy()
            numbers, seen = column.to_numpy()[known], outcomes[known]
            side = numbers >= value if to > value else numbers <= value
            for rows in (slice(None), side):
                if np.ptp(numbers[rows]) == 0 or np.ptp(1.0 * seen[rows]) == 0:
                    break
                ranks = pl.Series(numbers[rows]).rank().to_numpy()
                evidence = np.corrcoef(ranks, seen[rows])[0, 1] * np.sqrt(len(ranks))
                if evidence * np.sign(to - value) < 3:
                    break
            else:
                raise AssertionError(f"{name} was moved from {value} to {to}, against its trend")


@pytest.mark.parametrize("name", TABLES)
def test_every_reason_is_true_and_every_counterfactual_comes_true(name):
    unbanded, X, adverse, outcomes = public_model(name, pruning="none", max_leaf_nodes=9)
    cells, checked, moves = cells_of(unbanded, X), 0, set()
    for approved in (0.1, 0.7):
        model = with_bands(unbanded, X, adverse, approved)
        scores = score(model, X)
        table = X.with_columns(_cell=cells, _leaf=scores.nodes)
        table = table.filter(pl.Series(scores.decisions != "approve"))
        # Reasons follow from the values on the path, so each distinct set of those is decided.
        for rows in table.partition_by("_leaf"):
            first = rows.drop("_cell", "_leaf").row(0, named=True)
            asked = list({step.feature for step in model.decide(first).path})
            for values in rows.select(asked).unique().iter_rows(named=True):
                row = first | values
                assert_reasons_are_true(model, row, model.decide(row))
                checked += 1
        # One row of each cell is searched from, and its changes are replayed on all of that cell.
        changed = []
        for rows in table.drop("_leaf").partition_by("_cell", include_key=False):
            row = rows.row(0, named=True)
            for entry in counterfactuals(model, row):
                replayed(model, row, entry)
                to = {change["feature"]: change["to"] for change in entry["changes"]}
                columns = {key: pl.lit(value) for key, value in to.items()}
                changed.append(rows.with_columns(**columns, _promised=pl.lit(entry["decision"])))
                if (move := tuple((*each, row[each[0]]) for each in to.items())) not in moves:
                    moves.add(move)
                    assert_moves_are_fair(X, outcomes, entry)
        if changed:
            replays = pl.concat(changed, how="vertical_relaxed")
            decided = score(model, replays.drop("_promised")).decisions
            assert decided.tolist() == replays["_promised"].to_list()
    assert checked
    assert moves
