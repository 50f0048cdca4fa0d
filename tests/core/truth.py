"""Checks that what is said about a row is true of it. They use only `decide`, and the row."""

import re

from whytree.core.data.features import value_text

_OWN_WORDS = re.compile(
    r", which (is too (?P<side>high|low|late|early)|could not be assessed"
    r"|is outside the expected range|is no fault in itself but counted here)$"
)
_SIDES = {"late": "high", "early": "low"}


def assert_reasons_are_true(model, row, answer):
    """Each states the row's own value, with a direction that fits the value and the path."""
    values = dict(zip(model.inputs.positions, model.pipeline.read(row)[0], strict=True))
    reasons, ranks = answer["reasons"], model.adversity and model.adversity.ranks
    if ranks:
        assert bool(reasons) == bool(answer["rule"] or ranks.get(answer["decision"]) != 0)
    assert len(reasons) <= 4
    for reason in reasons[bool(answer["rule"]) :]:
        name, direction, text = reason["feature"], reason["direction"], reason["text"]
        if direction is None:
            assert (len(reasons), text.startswith("No one detail")) == (1, True)
            continue
        value = values[name]
        assert reason["value"] == value
        assert reason["missing"] == (value is None) == (direction == "missing")
        if value is not None and not answer["fallback"]:
            assert (direction == "category") != model.schema.feature(name).is_ordered
        if reason["code"] is None and value is None:
            assert text.startswith((f"{name} was not given", f"{name} could not be calculated"))
        elif reason["code"] is None:
            assert_states(_OWN_WORDS.sub("", text).removeprefix(f"{name} is "), value)
            if (said := _OWN_WORDS.search(text)) and said["side"]:
                assert _SIDES.get(said["side"], said["side"]) == direction
        has_one_path = answer["leaf"] and "blend" not in answer and not answer["fallback"]
        if has_one_path and direction in ("high", "low"):
            steps = [step["operator"] for step in answer["path"] if step["feature"] == name]
            assert {"high": ">", "low": "<="}[direction] in steps


def assert_states(text, value):
    if near := re.fullmatch(r"just (over|under) (\S+)", text):
        gap = (value - float(near[2])) * (1 if near[1] == "over" else -1)
        assert 0 < gap < min(0.006, abs(value) / 1000)
    else:
        assert text == value_text(value)


def replayed(model, row, entry):
    """The changed row, once it is seen to get the promised decision, and a better one."""
    changed = dict(row) | {change["feature"]: change["to"] for change in entry["changes"]}
    answer, rank = model.decide(changed), model.adversity.rank
    assert (answer.decision, answer.fallback) == (entry["decision"], False)
    assert rank(answer.decision) < rank(model.decide(row).decision)
    assert all(change["to"] not in (None, change["value"]) for change in entry["changes"])
    return changed
