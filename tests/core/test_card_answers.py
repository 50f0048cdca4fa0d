"""What a scorecard says of a row, held against changing the row and asking again."""

import json
import re
import subprocess
import sys
from itertools import combinations, product
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss

from tests.core import contract
from tests.core.cards import CARDS, card
from tests.core.runnable import assert_python_agrees
from tests.core.trained import as_read, edge_values
from tests.support.credit import FRAME
from whytree import ScorecardClassifier
from whytree.core.errors import ParameterError
from whytree.core.explain import card_search
from whytree.core.explain.account import account, applicant_account
from whytree.core.explain.counterfactuals import counterfactuals
from whytree.core.explain.moves import Moves
from whytree.core.export import export, formats_of
from whytree.core.export.card import card_of
from whytree.core.model import artifact
from whytree.core.model.bins import Bins
from whytree.core.model.policy import Policy

every_card = pytest.mark.parametrize(("classes", "policy"), CARDS)
every_task = pytest.mark.parametrize("classes", [0, 2, 3])


@every_card
def test_the_prepared_json_and_the_python_export_give_the_answer(classes, policy):
    model, rows = card(classes, policy)
    names = model.inputs.input_names
    rows = [{name: row[name] for name in names} for row in rows]
    gapped = [feature.name for feature in model.schema.inputs if feature.has_missing]
    unsent = [{k: v for k, v in row.items() if k != name} for name in gapped for row in rows[:3]]
    contract.the_prepared_json_is_the_answer(model, rows + unsent)
    assert model.pipeline._frames or policy == "rules"
    assert_python_agrees(model, rows)


@every_task
def test_the_card_as_data_adds_up_to_each_answer(classes):
    model, rows = card(classes, "bands")
    document = json.loads(export(model, "json"))

    def holds(span, value):
        if value is None or span["categories"] is not None:
            return span["missing"] if value is None else value in span["categories"]
        is_above = span["above"] is None or value > span["above"]
        is_within = span["up_to"] is None or value <= span["up_to"]
        return is_above and is_within and value not in span.get("excluded", ())

    for row in rows:
        answer, values = model.decide(row), as_read(model, row)
        taken = [
            [
                n
                for n in table["lines"]
                if all(holds(c, values[c["feature"]]) for c in n["conditions"])
            ]
            for table in document["tables"]
        ]
        assert answer.fallback == (set(map(len, taken)) != {1})
        if not answer.fallback:
            totals = list(
                map(sum, zip(document["base"], *(n["points"] for (n,) in taken), strict=True))
            )
            assert totals == list(answer.points.get("totals", {0: answer.points.total}).values())
            for own in document["decisions"] or ():
                assert (own["low"] <= totals[0] <= own["high"]) == (
                    own["decision"] == answer.decision
                )


def test_no_feature_has_two_tables_to_itself():
    tables = json.loads(export(card(2, "plain")[0], "json"))["tables"]
    alone = [table["features"][0] for table in tables if len(table["features"]) == 1]
    assert len(alone) == len(set(alone)) > 0


@every_task
def test_the_lit_lines_and_the_descriptions_add_up_by_hand(classes):
    model, rows = card(classes, "bands")
    for answer in map(model.decide, rows[::5]):
        points = answer.points
        total = points.total * points.get("unit", 1)
        shown = card_of(model, points)
        column = shown.columns.index(points.of_class) if classes > 2 else 0
        lit = [line.points[column] for t in shown.tables for line in t.lines if line.is_lit]
        lit = list(filter(None, lit))
        assert len(lit) == len(shown.tables)
        assert sum(map(float, [shown.base[column], *lit])) == pytest.approx(total)
        *parts, last = re.findall(r"^ +([-+\d.]+)  ", str(answer), re.MULTILINE)
        assert sum(map(float, parts)) == pytest.approx(float(last)) == total
        told = re.findall(
            r"(?:a base of|;) ([-+\d.]+)(?:;| as| from)", account(model, answer).replace(";", ";;")
        )
        assert sum(map(float, told)) == pytest.approx(total)
        assert "points" not in applicant_account(model, answer)


@every_task
def test_each_reason_names_a_change_that_alone_would_gain_points(classes):
    model, rows = card(classes, "bands")
    weights = model.scorecard.scale.per_point(model.adversity.weights)

    def adverse(answer):
        return weights @ list(answer.points.get("totals", {0: answer.points.total}).values())

    checked = 0
    for row in rows[:40]:
        answer = model.decide(row)
        assert answer.reasons or answer.fallback or answer.decision == "approve"
        for reason in (each for each in answer.reasons if each.direction and not answer.fallback):
            at, own = model.schema.positions[reason.feature], reason.value
            cuts = [cut for tree in model.trees for cut in tree.threshold[tree.feature == at]]
            others = edge_values(model.schema.features[at], cuts)
            if reason.direction in ("high", "low"):
                others = [each for each in others if (each < own) == (reason.direction == "high")]
            changed = (model.decide(row | {reason.feature: each}) for each in others)
            assert any(adverse(each) < adverse(answer) for each in changed), reason
            checked += 1
    assert checked > 10


def least_costs(model, row, most):
    """By decision: the least (features, distance) of all allowed changes to so many features."""
    moves, options, least = Moves(model, row), [], {}
    for own in Bins(model.schema, model.trees).features:
        spans = (each.span for each in own.present)
        others = (span for span in spans if not span.holds(moves.values[span.feature]))
        options.append([span for span in others if moves.distance(span) is not None])
    for count in range(1, most + 1):
        for spans in (each for some in combinations(options, count) for each in product(*some)):
            region = {span.feature: span for span in spans}
            answer = model.decide(row | {name: c.to for name, c in moves.changes(region).items()})
            if not answer.fallback:
                cost = moves.cost(region)[1:]
                least[answer.decision] = min(cost, least.get(answer.decision, cost))
    return least


@pytest.mark.parametrize(("classes", "policy"), [each for each in CARDS if each[1] != "rules"])
def test_counterfactuals_are_the_smallest_that_trying_every_change_finds(classes, policy):
    model, rows = card(classes, policy)
    rank, checked = model.adversity.rank, 0
    for row in [row for row in rows[:40] if rank(model.decide(row).decision)][:6]:
        current = rank(model.decide(row).decision)
        found = {
            c["decision"]: (len(c["changes"]), c["distance"]) for c in counterfactuals(model, row)
        }
        least = least_costs(model, row, len(model.used_features))
        for name, cost in least.items():  # one that a better decision undercuts is left out
            rivals = (c for d, c in least.items() if d != name and rank(d) <= rank(name))
            is_undercut = any(each <= cost for each in rivals)
            expected = None if is_undercut or rank(name) >= current else pytest.approx(cost)
            assert found.get(name) == expected
        assert found.keys() <= least.keys()
        checked += len(found)
    assert checked or (classes, policy) == (0, "plain")


@every_task
@pytest.mark.parametrize("states", [4, card_search.MOST_EXACT_STATES])
def test_a_counterfactual_holds_through_rules_and_from_a_fallback(classes, states, monkeypatch):
    monkeypatch.setattr(card_search, "MOST_EXACT_STATES", states)
    checked = 0
    for model, rows in (card(classes, "rules"), card(classes, "bands")):
        for row in rows[:: len(rows) // 12]:
            for found in counterfactuals(model, row):
                answer = model.decide(row | {c["feature"]: c["to"] for c in found["changes"]})
                assert (answer.decision, answer.fallback) == (found["decision"], False)
                checked += 1
    assert checked


def test_a_rule_that_cannot_be_escaped_ends_the_search_at_once(monkeypatch):
    model, rows = card(2, "bands")
    when = [{"feature": "fraud", "operator": "in", "operand": [True]}]
    rules = [{"name": "fraud", "when": when, "decision": "decline"}]
    model = model.with_policy(Policy.of(model.policy.model_dump() | {"rules": rules}))
    replays, changes = [], Moves.changes
    monkeypatch.setattr(Moves, "changes", lambda *given: replays.append(1) or changes(*given))
    assert counterfactuals(model, rows[0] | {"fraud": True}) == []
    assert 0 < len(replays) <= 2


def test_the_printed_card_keeps_names_as_text_and_a_trees_formats_are_refused():
    model, _ = card(3, "bands")
    page = export(model, "html")
    assert "it&#x27;s &lt;close&gt;" in page
    assert set(re.findall(r"<(\w+)", page)) <= {
        *("html", "meta", "title", "style", "header", "h1", "p", "main", "footer"),
        *("table", "thead", "tr", "th", "td", "i", "div"),
    }
    assert "dot" not in formats_of(model)
    with pytest.raises(ParameterError, match="Choose from text, html"):
        export(model, "dot")


def totals_by_hand(text):
    """Each credit row's total, from a printed card whose tables ask about one feature each."""
    base, *lines = text.split("\n\n")[1].splitlines()
    totals = np.full(len(FRAME), int(base.removesuffix("base")))
    for line in lines:
        if not line.startswith(" "):
            column = FRAME[line]
            continue
        points, words = line.split(maxsplit=1)
        if column.dtype.is_numeric():
            ends = {"over": "-inf", "up to": "inf"} | dict(
                re.findall(r"(over|up to) ([\d.]+)", words)
            )
            fits = column.is_between(float(ends["over"]), float(ends["up to"]), "right")
        else:
            fits = column.is_in(re.split(", | or ", words))
        totals += int(points) * fits.to_numpy()
    return totals


def test_the_card_in_the_readme_is_as_good_as_what_its_example_prints(capsys):
    """Another processor's rounding can change a teacher, and so a split or a few points."""
    readme = (Path(__file__).parents[2] / "README.md").read_text().split("## A scorecard")[1]
    example, shown = re.findall(r"```\w+\n(.*?)```", readme, re.DOTALL)[:2]
    exec(example, {"X": FRAME.drop("class"), "y": FRAME["class"]})
    printed = capsys.readouterr().out
    assert printed.split(" in ")[0] == shown.split(" in ")[0]
    assert shown.split("\n\n")[2] in printed

    odds = [50 * 2 ** ((totals_by_hand(text) - 600) / 20) for text in (shown, printed)]
    ours, theirs = (log_loss(FRAME["class"] == "good", own / (1 + own)) for own in odds)
    assert ours == pytest.approx(theirs, abs=0.02)


def test_long_lists_and_ratios_are_served_and_changed_like_any_other_feature():
    random, size = np.random.default_rng(0), 600
    shops, debt, income = random.integers(50, size=size), *random.uniform(1, 9, (2, size)).round(1)
    X = pl.DataFrame({"shop": [f"s%{at}" for at in shops], "debt": debt, "income": income})
    options = {"derive": {"dti": "debt / income"}, "policy": {"adverse_class": True}}
    fitted = ScorecardClassifier(max_splits=4, pruning="none", **options)
    model = fitted.fit(X, 2 * (shops % 2) + debt / income > 2.5).model_
    rows = [*X[:30].to_dicts(), X.row(0, named=True) | {"shop": "new"}]
    assert any("others" in step for path in model.paths(rows[0]) for step in path)
    assert "dti" in model.used_features
    contract.the_prepared_json_is_the_answer(model, rows)
    for row in (row for row in rows if model.decide(row).prediction):
        (found,) = counterfactuals(model, row)
        assert not model.decide(row | {c["feature"]: c["to"] for c in found["changes"]}).prediction


def test_no_input_is_changed_only_to_keep_a_derived_feature_in_its_range():
    debt, income = np.random.default_rng(0).uniform(1, 9, (2, 600)).round(1)
    X = pl.DataFrame({"debt": debt, "income": income})
    y = (income < 5) | ((debt / income > 1) & (np.arange(600) % 3 == 0))
    fitted = ScorecardClassifier(
        max_splits=2, max_depth=1, pruning="none", derive={"dti": "debt / income"}
    )
    model = fitted.fit(X, y).model_
    assert set(model.used_features) >= {"income", "dti"}
    (found,) = counterfactuals(model, {"debt": 2.5, "income": 2.0})
    assert [change["feature"] for change in found["changes"]] == ["income"]


def test_a_card_is_served_explained_and_exported_without_numba(tmp_path):
    model, rows = card(2, "bands")
    (tmp_path / "card.json").write_bytes(artifact.dumps(model))
    script = f"""
import sys
from whytree.core.explain.counterfactuals import counterfactuals
from whytree.core.export import export
from whytree.core.model import artifact
model = artifact.loads(open("card.json", "rb").read())
for row in {rows[:9]!r}:
    model.pipeline.decide_json(row), counterfactuals(model, row), export(model, "html")
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
