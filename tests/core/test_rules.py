"""A policy's rules and valid ranges, in the library."""

import json
from datetime import date
from functools import cache
from itertools import product
from random import Random

import numpy as np
import polars as pl
import pytest

from tests.core.contract import a_saved_model_loads_equal, the_prepared_json_is_the_answer
from tests.core.ruled import expected, ruled, with_rules
from tests.core.tables import random_table
from tests.core.trained import KINDS, as_read
from whytree import ForestClassifier, TreeClassifier, training_report
from whytree.core.errors import DataError, FallbackWarning, PolicyError
from whytree.core.export import export
from whytree.core.model import artifact
from whytree.core.predict.table import score

BANDS = [{"up_to": 0.5, "decision": "approve"}, {"decision": "decline"}]
ROW = {"age": 30, "debt": 10, "income": 100, "grade": "mid", "home": "own", "since": "2020-06-01"}


@cache
def lender():
    """It declines a debt of 50 or more, and any home but "own" at a debt of 40."""
    at = np.arange(600)
    table = pl.DataFrame(
        {
            "age": 18 + at % 53,
            "debt": at % 10 * 10,
            "income": 50 + at % 7 * 10,
            "grade": [("low", "mid", "high")[n % 3] for n in at],
            "home": [("own", "rent")[n // 10 % 2] for n in at],
            "since": [date(2020, 1 + n % 11, 1) for n in at],
        }
    )
    is_bad = (table["debt"] >= 50) | ((table["debt"] == 40) & (table["home"] != "own"))
    tree = TreeClassifier(
        pruning="none", ordered={"grade": ["low", "mid", "high"]}, derive={"span": "age + income"}
    )
    return tree.fit(table, is_bad.replace_strict({True: "bad", False: "good"}).alias("risk"))


def rule(name, *when, decision="decline", **more):
    keys = ("feature", "operator", "operand")
    conditions = [dict(zip(keys, each, strict=False)) for each in when]
    return {"name": name, "when": conditions, "decision": decision, **more}


def having(*rules, **more):
    return lender().with_policy({"adverse_class": "bad", "bands": BANDS, "rules": rules, **more})


def outcome(estimator, **changes):
    """(decision, rule, fallback), which a table of that row must give too."""
    answer = estimator.decide(ROW | changes)
    scores = score(estimator.model_, pl.DataFrame([ROW | changes]))
    found = answer.decision, answer.rule, answer.fallback
    assert (scores.decisions[0], scores.rules[0], scores.fallback[0]) == found
    return found


HOMES = ["own", "rent", "boat", "tent"]
MINOR = rule("minor", ("age", "<", 18), code="K01", text="Under the minimum age")
FRAUD = rule("fraud", ("fraud", "in", [True]))
APPROVED, UNDECIDED = ("approve", None, False), ("review", None, True)


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_a_decision_is_the_one_that_every_answer_to_the_unknowns_would_give(kind, seed):
    model, rows, _ = ruled(kind, seed)
    answers = [model.decide(row) for row in rows]
    found = [(answer.decision, answer.rule, answer.fallback) for answer in answers]
    assert found == [expected(model, row) for row in rows]
    assert len(set(found)) > 2


def test_an_ensemble_applies_rules_alike_to_a_row_and_a_table():
    features, target = random_table(3)
    forest = ForestClassifier(n_estimators=3).fit(features, target).model_
    model, rows, _ = with_rules(forest, [as_read(forest, row) for row in features.to_dicts()], 1)
    scores = score(model, pl.DataFrame(rows, infer_schema_length=None))
    found = list(zip(scores.decisions, scores.rules, scores.fallback, strict=True))
    assert found == [expected(model, row) for row in rows]
    assert found == [(a.decision, a.rule, a.fallback) for a in map(model.decide, rows)]
    the_prepared_json_is_the_answer(model, rows[:20])
    a_saved_model_loads_equal(model, rows[:20])


def test_the_answer_names_the_rule_and_keeps_the_models_score_and_path():
    answer, plain = (each.decide(ROW | {"age": 17}) for each in (having(MINOR), having()))
    assert (answer.decision, answer.rule, plain.decision, plain.rule) == (
        *("decline", "minor"),
        *("approve", None),
    )
    for part in ("prediction", "probabilities", "path", "leaf"):
        assert answer[part] == plain[part]
    first = answer.reasons[0]
    assert (first.feature, first.code, first.text) == ("age", "K01", "Under the minimum age")
    assert "the rule minor decided" in str(answer)


def test_a_rule_that_fired_leaves_the_next_answer_from_that_leaf_as_it_was():
    pipeline = having(MINOR).model_.pipeline
    before = pipeline.decide_json(ROW)[0]
    assert json.loads(pipeline.decide_json(ROW | {"age": 17})[0])["rule"] == "minor"
    assert pipeline.decide_json(ROW)[0] == before


def test_an_input_that_is_no_feature_is_read_like_one():
    tree = having(FRAUD)
    assert outcome(tree, fraud=" TRUE") == outcome(tree, fraud=1) == ("decline", "fraud", False)
    assert outcome(tree, fraud=False) == APPROVED
    assert tree.decide(ROW | {"fraud": False}).warnings == []
    with pytest.raises(DataError, match="'fraud' must be true or false"):
        tree.decide(ROW | {"fraud": "perhaps"})
    nested = having(rule("listed", ("checks.country", "in", ["KP"])))
    assert nested.decide(ROW | {"checks": {"country": " kp"}}).rule == "listed"


def test_a_missing_absent_or_misspelt_input_never_slips_past():
    tree = having(FRAUD)
    assert outcome(tree) == outcome(tree, fraud=None) == outcome(tree, fraud=" ") == UNDECIDED
    (warning,) = tree.decide(ROW).warnings
    assert (warning.code, warning.feature) == ("undecided_rule", "fraud")
    with pytest.warns(FallbackWarning, match="that a rule needs"):
        tree.predict(pl.DataFrame([ROW]))
    skipping = having(FRAUD | {"on_missing": "skip"})
    assert outcome(skipping) == APPROVED
    for each in (tree, skipping):
        with pytest.raises(DataError, match="Did you mean 'fraud'"):
            each.decide(ROW | {"Fraud": True})


def test_a_rule_that_applies_for_want_of_a_value_does_not_claim_that_it_held():
    tree = having(MINOR | {"on_missing": "apply"})
    assert outcome(tree, age=None) == ("decline", "minor", False)
    reason = tree.decide(ROW | {"age": None}).reasons[0]
    assert reason.missing
    assert reason.text.startswith("age was not given, so this could not be ruled out")


def test_a_rule_with_a_false_condition_does_not_need_its_other_inputs():
    tree = having(rule("large", ("income", ">", 105), ("proof", "in", [False])))
    assert (outcome(tree), outcome(tree, income=110)) == (APPROVED, UNDECIDED)


def test_an_open_rule_stops_a_later_one_unless_both_decide_the_same():
    staff = rule("staff", ("income", ">", 105), decision="approve")
    tree = having(FRAUD, MINOR, staff)
    assert outcome(tree, age=17) == ("decline", "minor", False)
    assert outcome(tree, income=110) == UNDECIDED
    assert outcome(having(staff, FRAUD), income=110) == ("approve", "staff", False)


def test_a_rule_decides_where_the_model_falls_back_unless_it_needs_the_models_decision():
    lost = {"debt": 40, "home": "boat"}
    tree = having(MINOR)
    assert outcome(tree, **lost) == UNDECIDED
    assert outcome(tree, **lost, age=17) == ("decline", "minor", False)
    warning = tree.decide(ROW | lost | {"age": 17}).warnings[-1]
    assert warning.message.endswith("the model cannot judge this, but a rule decided.")
    waive = rule("waive", ("age", ">", 20), if_decision=["decline"], decision="approve")
    tree = having(waive, on_fallback="decline")
    assert outcome(tree, debt=90) == ("approve", "waive", False)
    assert outcome(tree) == APPROVED
    assert outcome(tree, **lost) == ("decline", None, True)


def test_conditions_follow_levels_dates_and_derived_features():
    tree = having(rule("weak", ("grade", "<=", "Mid")))
    assert [outcome(tree, grade=g)[1] for g in ("low", "mid", "high")] == ["weak", "weak", None]
    assert outcome(tree, grade="middling") == UNDECIDED
    tree = having(rule("new", ("since", ">=", "2020-06-01")))
    assert [outcome(tree, since=day)[1] for day in ("2020-05-31", "2020-06-01")] == [None, "new"]
    tree = having(rule("wide", ("span", ">", 130)), FRAUD)
    assert [outcome(tree, age=age, fraud=False)[1] for age in (30, 31)] == [None, "wide"]


def test_a_category_that_training_never_saw_can_be_named_once_it_is_listed_as_valid():
    tree = having(rule("afloat", ("home", "in", ["boat"])), valid={"home": {"values": HOMES}})
    assert outcome(tree, home="Boat", debt=40) == ("decline", "afloat", False)
    assert outcome(tree, home="tent") == APPROVED
    assert outcome(tree, home="tent", debt=40) == UNDECIDED
    with pytest.raises(DataError, match="must be own, rent, boat or tent"):
        tree.decide(ROW | {"home": "yurt"})


LOW, HIGH = rule("low", ("age", "<=", 40)), rule("high", ("age", ">", 40))
AGED = {"valid": {"age": {"min": 0, "max": 120}}}


@pytest.mark.parametrize(
    ("rules", "more", "message"),
    [
        ([rule("r", ("agee", "<", 18))], {}, "Did you mean 'age'"),
        ([rule("r", ("home", "in", ["rnet"]))], {}, "not among the categories.*'rent'"),
        ([rule("r", ("age", "<", "18"))], {}, "gives '18', but 'age' is a number"),
        ([rule("r", ("age", "<", True))], {}, "'age' is a number"),
        ([rule("r", ("since", "<", "2020-02-30"))], {}, "'since' is a date"),
        ([rule("r", ("home", "<", "own"))], {}, "have no order"),
        ([rule("r", ("flag", "<", True))], {}, "have no order"),
        ([rule("r", ("n", "<", 1), ("n", "in", ["x"]))], {}, "'n' is a number"),
        ([rule("r", ("age", "<", [1, 2]))], {}, "takes one value"),
        ([rule("r", ("age", "in", []))], {}, "takes a list"),
        ([rule("r", ("age", "missing", 1))], {}, "takes no operand"),
        ([rule("r", ("home", "in", [" "]))], {}, "reads as missing"),
        ([rule("r", ("age", "<", 10**30))], {}, "too large"),
        ([rule("r", ("age", "<", float("nan")))], {}, "rules.0.when.0.operand"),
        ([rule("r", ("risk", "in", ["bad"]))], {}, "the target"),
        ([rule("r")], {}, "rules.0.when"),
        ([MINOR, MINOR], {}, "Two rules are named 'minor'"),
        ([MINOR | {"name": str(n)} for n in range(101)], {}, "at most 100"),
        ([rule("r", ("age", "in", list(range(10_001))))], {}, "10,000 at most"),
        ([MINOR | {"if_decision": ["aprove"]}], {}, "never decides. Did you mean 'approve'"),
        ([MINOR | {"decision": "Declined"}], {}, "Did you mean 'decline'"),
        ([MINOR | {"decision": "reveiw"}], {}, "Did you mean 'review'"),
        ([MINOR | {"if_decision": ["review"]}], {}, "never decides"),
        ([rule("r", ("age", "<", 18), ("age", ">=", 18))], {}, "no value of age has age < 18 and"),
        ([rule("r", ("age", "missing"), ("age", ">", 1))], {}, "can never fire"),
        ([rule("r", ("grade", ">", "high"))], {}, "can never fire"),
        ([rule("r", ("f", "not in", [True, False]))], {}, "can never fire"),
        ([rule("r", ("since", ">", "2020-01-01"), ("since", "<", "2020-01-02"))], {}, "never fire"),
        ([rule("r", ("age", ">", 120))], AGED, "no valid value of age"),
        ([LOW, MINOR], {}, "'minor' can never fire.* by 'low'"),
        ([LOW, HIGH, rule("r", ("age", "present"), ("debt", ">", 1))], {}, "by 'low' or 'high'"),
        ([MINOR, rule("r", ("age", "missing"), decision="refer")], {}, "made a fallback, by"),
        ([], {"valid": {"agee": {"min": 0}}}, "Did you mean 'age'"),
        ([], {"valid": {"age": {"min": 2, "max": 1}}}, "min above its max"),
        ([], {"valid": {"age": {}}}, "has a min, a max or both"),
        ([], {"valid": {"home": {"min": "own"}}}, "List its valid values"),
        ([MINOR], {"inputs": {"age": "date"}}, "the feature is a number"),
        ([FRAUD], {"inputs": {"frad": "boolean"}}, "no rule or valid range reads. Did you mean"),
    ],
)
def test_a_policy_that_cannot_work_is_refused(rules, more, message):
    with pytest.raises(PolicyError, match=message):
        having(*rules, **more)


def test_a_new_input_with_a_name_like_a_features_is_declared():
    tree = having(rule("r", ("wage", "<", 5)), inputs={"wage": "number"})
    assert outcome(tree, wage=4) == ("decline", "r", False)


def test_a_rule_is_refused_just_when_no_row_can_make_it_fire():
    random, verdicts = Random(0), set()
    cells = [None, 0, 1, 1.5, 2, 3]
    table = pl.DataFrame([ROW | {"x": x, "y": y} for x, y in product(cells, cells)])
    unread = {"valid": {name: {"min": 0} for name in "xy"}}

    def condition():
        how = random.choice(["<", "<=", ">", ">=", "in", "not in", "missing", "present"])
        return random.choice("xy"), how, None if len(how) > 6 else random.choice([1, 2])

    for _ in range(40):
        rules = []
        for name in "abcd":
            when = [condition() for _ in range(random.choice([1, 2]))]
            on_missing = random.choice(["fallback", "apply", "skip"])
            new = rule(name, *when, decision=random.choice("PQ"), on_missing=on_missing)
            try:
                model = having(*rules, new, **unread).model_
                assert name in score(model, table).rules
                rules.append(new)
                verdicts.add("fires")
            except PolicyError:
                # A condition that the table always meets hides the rule from the check.
                hidden = [*rules, new]
                hidden[:-1] = [r | {"when": [*r["when"], *MINOR["when"]]} for r in rules]
                try:
                    model = having(*hidden, **unread).model_
                except PolicyError:
                    continue
                assert name not in score(model, table.with_columns(age=17)).rules
                verdicts.add("shadowed")
    assert verdicts == {"fires", "shadowed"}


def test_a_value_outside_its_valid_range_is_refused_alone_and_in_a_table():
    tree = having(**AGED)
    assert [outcome(tree, age=age) for age in (0, 120, None)] == [APPROVED] * 3
    with pytest.raises(DataError, match=r"'age' must be from 0 to 120.* got 120\.5") as refused:
        tree.decide(ROW | {"age": 120.5})
    assert (refused.value.code, refused.value.feature) == ("invalid_value", "age")
    table = pl.DataFrame([ROW | {"age": age} for age in (30, -1, 999)])
    with pytest.raises(DataError, match=r"got -1 in row 1 .* the first of 2 invalid rows"):
        tree.predict(table)
    lenient = score(tree.model_, table, strict=False)
    assert lenient.decisions.tolist() == ["approve", None, None]
    assert lenient.refused.tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("valid", "seen"),
    [
        ({"home": {"values": ["owner", "tenant"]}}, r"\['own', 'rent'\]"),
        ({"income": {"min": 1000}}, "50 to 110"),
        ({"debt": {"min": -9, "max": -1}}, "0 to 90"),
        ({"debt": {"values": [-1, 100]}}, "0 to 90"),
        ({"since": {"max": "2019-12-31"}}, "2020-01-01 to 2020-11-01"),
    ],
)
def test_a_valid_range_that_leaves_out_all_of_training_is_refused(valid, seen):
    with pytest.raises(PolicyError, match=f"training saw only {seen}"):
        having(valid=valid)


def test_the_report_warns_of_a_valid_range_that_refuses_many_rows():
    X, y = pl.DataFrame({"x": np.arange(200) % 10}), np.arange(200) % 10 > 4
    for most, warned in ((9, []), (7, ["frequent_refusals"])):
        report = training_report(TreeClassifier(policy={"valid": {"x": {"max": most}}}), X, y)
        assert [warning.code for warning in report.warnings] == warned


def test_a_derived_feature_is_not_said_to_be_left_out_by_the_caller():
    answer = having(rule("wide", ("span", ">", 150))).decide(ROW | {"income": None})
    assert answer.warnings[0].message.startswith("span could not be calculated, and the rule")


def test_a_valid_range_replaces_the_learned_bounds_on_each_side_that_it_limits():
    huge, negative = {"debt": 1e6}, {"debt": -5}
    assert outcome(having(), **huge) == outcome(having(), **negative) == UNDECIDED
    both = having(valid={"debt": {"min": -10, "max": 1e9}})
    assert (outcome(both, **huge)[0], outcome(both, **negative)) == ("decline", APPROVED)
    below = having(valid={"debt": {"min": -10}})
    assert (outcome(below, **huge), outcome(below, **negative)) == (UNDECIDED, APPROVED)


def test_rules_are_in_the_hash_and_in_the_exports_for_people():
    models = [having(each, **AGED).model_ for each in (MINOR, MINOR | {"decision": "refer"})]
    assert artifact.model_hash(models[0]) != artifact.model_hash(models[1])
    for form in ("text", "rules", "dot"):
        assert "1. minor: decline if age < 18." in export(models[0], form)
        assert "refused unless age is from 0 to 120" in export(models[0], form)
    document = json.loads(export(models[0], "json"))
    assert (document["rules"][0]["name"], document["valid"]["age"]["max"]) == ("minor", 120)
