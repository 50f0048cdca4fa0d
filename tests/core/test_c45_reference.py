"""C4.5 against the trees that Weka's J48 builds."""

import json

import numpy as np
import polars as pl
import pytest

from tests.core.multiway import fit
from tests.core.reference import reference_path
from whytree.core.learn.pruning.error_based import added_errors
from whytree.core.predict.table import score

TABLES = ("weather.nominal", "weather.numeric", "iris", "vote", "credit-g", "soybean")


@pytest.mark.parametrize("pruned", ["pruned", "unpruned"])
@pytest.mark.parametrize("table", [*TABLES, "credit-approval"])
def test_c45_rebuilds_j48s_tree_and_its_probabilities(table, pruned):
    j48 = json.loads(reference_path(f"reference/j48_{table}_{pruned}.json").read_text())
    as_text = dict.fromkeys(j48["levels"], pl.String)
    path = reference_path(f"data/{j48['data']}")
    frame = pl.read_csv(path, schema_overrides=as_text, infer_schema_length=None)
    pruning = "error" if pruned == "pruned" else "none"
    model = fit(frame, frame.columns[-1], algorithm="c4.5", pruning=pruning)
    tree, in_j48s_order = model.tree, [model.classes.index(name) for name in j48["classes"]]

    pending = [(0, j48["tree"])]
    for node, expected in pending:
        assert tree.counts[node, in_j48s_order] == pytest.approx(expected["weights"], abs=1e-9)
        if "children" not in expected:
            assert tree.child_count[node] == 0
            continue
        feature = model.schema.features[tree.feature[node]]
        assert feature.name == expected["feature"]
        children = expected["children"]
        if feature.is_ordered:
            assert tree.threshold[node] == expected["threshold"]
        else:
            by_level = zip(j48["levels"][feature.name], children, strict=True)
            filled = {level: child for level, child in by_level if sum(child["weights"])}
            children = [filled.pop(feature.categories[code]) for code in tree.routes(node)]
            assert not filled
        pending += zip(tree.children(node), children, strict=True)

    assert tree.leaves == j48["non_empty_leaves"]
    probabilities = score(model, frame.head(20)).values[:, in_j48s_order]
    assert probabilities == pytest.approx(np.array(j48["proba_first_rows"]), abs=1e-9)


def test_added_errors_are_j48s():
    cases = json.loads(reference_path("reference/j48_added_errors.json").read_text())["cases"]
    found = [added_errors(case["n"], case["errors"], 0.25) for case in cases]
    assert found == pytest.approx([case["added_errors"] for case in cases], rel=1e-12)
