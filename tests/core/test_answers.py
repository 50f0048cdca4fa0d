"""How an answer is put into words."""

from whytree import TreeClassifier
from whytree.core.estimators.ensembles import ForestRegressor
from whytree.core.explain.account import account
from whytree.core.model.answer import Decision


def test_a_blend_prints_the_leaves_that_it_mixed():
    tree = TreeClassifier(algorithm="c4.5").fit([[1]] * 2 + [[2]] * 6, list("aabbbbbb"))
    assert str(tree.decide({"x0": None})).splitlines()[3:5] == [
        "  blends 0.25 of node 1: 2 training rows, 2 a",
        "  blends 0.75 of node 2: 6 training rows, 6 b",
    ]


def test_an_ensembles_answer_prints_its_largest_effects_first():
    features = [
        {"feature": "home", "value": "Own", "effect": 0.25},
        {"feature": "income", "value": None, "effect": -1.5},
    ]
    shift = {"scale": "log_odds", "of_class": "b", "base": 0, "score": -1.25, "features": features}
    answer = Decision(prediction="a", probabilities={"a": 0.777, "b": 0.223}, decision="a")
    answer.update(path=[], leaf=None, contributions=shift, reasons=[], warnings=[])
    assert str(answer).splitlines() == [
        "a (probability 0.777)",
        "  log odds of b: from 0 to -1.25",
        "  -1.5 income  [missing]",
        "  +0.25 home  [Own]",
    ]


def test_an_ensembles_account_tells_its_contributions():
    forest = ForestRegressor(n_estimators=3).fit([[1], [2]] * 20, [1, 5] * 20)
    answer = forest.decide({"x0": 2})
    effect = 5 - answer.contributions["base"]
    told = account(forest.model_, answer.to_dict())
    assert told.endswith(f" to 5. What moved it most: x0 was 2 ({effect:+.3g}).")
