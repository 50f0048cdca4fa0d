"""The server's messages, reworded for people who have forms in place of the API."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from whytree.service.http.problems import MOST_ERRORS_SHOWN
from whytree.service.schemas.problem import Problem

# The API's name for a setting, and the label that the console's forms give it.
CONTROLS = {
    "adverse_class": "Adverse class",
    "adverse_rate": "Adverse rate",
    "approval_rate": "Approval rate",
    "date_order": "Date order",
    "dataset_id": "Table",
    "decimal": "Decimal mark",
    "decision_id": "Decision id",
    "encoding": "Encoding",
    "first_years": "First year for two digits",
    "header_line": "Header line",
    "keep_lines": "Lines to keep",
    "labels": "Labels that differ in case",
    "max_depth": "Most depth",
    "max_leaf_nodes": "Most leaves",
    "max_splits": "Most splits",
    "missing": "Words for missing",
    "missing_codes": "Missing codes by column",
    "monitor_groups": "Groups to compare",
    "of_class": "Of class",
    "on_fallback": "Fallback decision",
    "review_points": "Then review",
    "review_rate": "Then review",
    "reason_codes": "Reason codes",
    "separator": "Separator",
    "sheet": "Sheet",
    "skip_lines": "Lines to skip",
    "types": "Column types",
    "up_to": "Up to",
}

# Remedies that are a route, a command or a setting without a form, and what to do here instead.
REWORDED = {
    r"promote was 'never'": "It decides nothing until it is promoted",
    r"promote was 'always'": "It has gone live, as was asked",
    r"name the column in categorical_features": "change the column's type to category",
    r"name it in keep_features to use it": "to learn from it, set its use to “Not an id”",
    r"go ahead with accept_new_inputs: true": "tick the box about other inputs",
    r"or null if (it is )?unknown": "or blank if unknown",
    r"Add it to monitor\.": "Set its use to “Monitor only”.",
    r"Give a dataset_id or rows": "Upload a table for it",
    r"retrain with validation_dataset_id": "train a new version",
    r"Set keep_edits to false": "Tick “Learn the whole tree again”",
    r"`ignore` it in training": "set its use to “Ignore”",
    r"Give it a table with `measure`": "Measure it on a table",
    r"Run `whytree audit verify`": "Verify the audit log",
    r"See `whytree audit \w+`": "See the audit log",
    r"Release it: DELETE \S+": "Release the hold first.",
    r"delete it with DELETE \S+:": "have an administrator delete it:",
    r'the monotone constraint \{[^{}]*"(raise|lower)s": \[.*?\]\}': (
        r"a monotone constraint by which it may only \1 the score"
    ),
    r" through include_outcomes": "",
    r" See /v1/\S+": "",
    r": (GET|POST|PUT|DELETE) /v1/\S+": ".",
    r" Its last_change is \d+\.": "",
    r"is not as the request says": "has changed since you looked",
}

# By a refusal's code: the link's text, its address, and the scope that the page there needs.
NEXT_STEPS = {
    "approval_required": ("See who can approve it", "/console/models/{model}/compare", "read"),
    "dataset_not_found": ("Choose another table", "/console/datasets", "train"),
    "decision_not_found": ("Search the decisions", "/console/decisions", "read"),
    "legal_hold": ("See the holds", "/console/holds", "audit"),
    "log_not_intact": ("Go to the audit log", "/console/audit", "audit"),
    "model_not_found": ("See the models", "/", "read"),
    "model_suspended": ("See why it is suspended", "/console/models/{model}/versions", "read"),
    "not_live": ("Try the row on the live version", "/console/models/{model}/try", "read"),
    "record_altered": ("See the record", "/console/audit/records/{seq}", "audit"),
    "version_not_found": ("See the versions", "/console/models/{model}/versions", "read"),
}

# By the type of pydantic's error.
_SLIPS = {
    "missing": "Fill this in.",
    "string_too_short": "Fill this in.",
    "int_parsing": "Enter a whole number.",
    "int_from_float": "Enter a whole number.",
    "int_type": "Enter a whole number.",
    "float_parsing": "Enter a number.",
    "float_type": "Enter a number.",
    "string_type": "Fill this in.",
    "extra_forbidden": "This page has no such setting.",
}
_QUOTED = r"""((?<!\w)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_SETTING = re.compile(rf"`(\w+)(?:=([^`]*))?`|{_QUOTED}|\b([a-z]+(?:_[a-z]+)+)\b")


class Slip(NamedTuple):
    """What is wrong, and the names that its field may have, the likeliest first."""

    text: str
    fields: list[str]
    subject: str = ""  # what it is about, to be shown where there is no such field


def plain(message: str) -> str:
    """Quoted text is a user's own, such as the name of a column, and stays as it is."""
    for remedy, instead in REWORDED.items():
        message = re.sub(remedy, instead, message)
    return _SETTING.sub(_as_control, message)


def _as_control(found: re.Match[str]) -> str:
    name, value = found[1] or found[4], found[2]
    if name not in CONTROLS:
        return found[0]
    return f"“{CONTROLS[name]}”" + (f" as {value}" if value else "")


def slips_of(error: Exception, problem: Problem) -> list[Slip]:
    if isinstance(error, ValidationError | RequestValidationError):
        return [_slip(entry) for entry in error.errors()[:MOST_ERRORS_SHOWN]]
    named = [problem.members.get("field"), problem.members.get("feature")]
    named += re.findall(r"^[a-z_]+", problem.detail)
    named += [found[1] or found[4] for found in _SETTING.finditer(problem.detail)]
    return [Slip(plain(problem.detail), [name for name in named if name])]


def _slip(entry: Mapping[str, Any]) -> Slip:
    fields = [part for part in entry["loc"] if isinstance(part, str)][::-1]
    subject = fields[0].replace("_", " ") if fields else ""
    if subject and isinstance(entry["input"], str | int | float):
        subject += f" {entry['input']!r:.80}"
    if entry["type"] == "string_pattern_mismatch":
        return Slip(_pattern_in_words(entry["ctx"]["pattern"]), fields, subject)
    text = _SLIPS.get(entry["type"]) or entry["msg"].removeprefix("Value error, ")
    text = re.sub(r"^(Input|String|List|Tuple|Value) should", "This should", text)
    return Slip(_sentence(plain(text)), fields, subject)


def _pattern_in_words(pattern: str) -> str:
    if pattern == r"\S":
        return "Fill this in."
    if "A-Za-z0-9_.-" in pattern:
        return "Use only letters, digits, dots and dashes, with no spaces."
    if r"\x00-\x1f" in pattern:
        return "Keep this to one line, with no tabs."
    return "This is not written as it must be. Copy it again from where it was shown."


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")
