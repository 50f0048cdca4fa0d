"""Edits of a tree, and every check on them that needs no training rows."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from whytree.core.data.features import Feature, Label, quoted, text_of
from whytree.core.data.schema import suggestion
from whytree.core.errors import ParameterError
from whytree.core.model.conditions import joined
from whytree.core.model.fixed_splits import Value
from whytree.core.model.model import Model
from whytree.core.model.regions import Span, region_of
from whytree.core.notices import first_few

MOST_LEVELS = 8
EDITABLE = ("cart", "id3", "c4.5")
_OPTIONS = {
    "split": ("feature", "threshold", "categories", "missing", "below"),
    "grow": ("levels",),
}


class Edit(BaseModel):
    """One change to one node."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    node: Annotated[int, Field(strict=True, ge=0, lt=2**31)] = Field(
        description="Its number in the tree that is edited, whatever the other edits do."
    )
    action: Literal["split", "collapse", "grow"]
    feature: str | None = Field(
        None, description="By default the node's own. Alone, it chooses that feature's candidate."
    )
    threshold: Value | None = Field(None, description="Values up to it take the first branch.")
    categories: Annotated[tuple[Value, ...], Field(min_length=1)] | None = Field(
        None, description="These take the first branch, and the other categories the second."
    )
    missing: Literal["first", "second"] | None = Field(
        None, description="The branch of a missing value."
    )
    below: Literal["keep", "regrow", "collapse"] | None = Field(
        None, description="The splits under it. By default they are kept if the feature is."
    )
    levels: Annotated[int, Field(strict=True, ge=1, le=MOST_LEVELS)] | None = Field(
        None, description="How many levels to grow. The default is 1."
    )

    @model_validator(mode="after")
    def _suits_its_action(self) -> Self:
        for action, options in _OPTIONS.items():
            for name in options:
                if action != self.action and getattr(self, name) is not None:
                    raise ValueError(f"{name} is for the action {action}, not {self.action}.")
        if self.threshold is not None and self.categories is not None:
            raise ValueError("Give either threshold or categories.")
        if self.action == "split" and self.feature is None and not self.states_the_split:
            raise ValueError("A split needs a feature, a threshold, categories or missing.")
        return self

    @property
    def states_the_split(self) -> bool:
        return any(each is not None for each in (self.threshold, self.categories, self.missing))


def read_edits(given: Iterable[Edit | Mapping[str, Any]]) -> list[Edit]:
    try:
        return TypeAdapter(list[Edit]).validate_python(given)
    except ValidationError as error:
        first = error.errors()[0]
        field = "".join(f"{name}: " for name in first["loc"][1:2])
        message = (
            f"The list of edits is not valid. {field}{first['msg'].removeprefix('Value error, ')}"
        )
        raise ParameterError(message, "invalid_edit", "edits") from None


def require_editable(model: Model) -> None:
    if (algorithm := model.params.get("algorithm")) not in EDITABLE:
        message = (
            f"Only one tree that {joined(EDITABLE, 'or')} grew can be edited, and this model was "
            f"made by {algorithm}. Train a version with cart, and edit that."
        )
        raise ParameterError(message, "not_a_single_tree")


def checked_edits(model: Model, edits: Sequence[Edit]) -> list[Edit]:
    """The edits from the root down, with clean values and the defaults that the tree decides."""
    require_editable(model)
    if not edits:
        raise ParameterError("Give at least one edit.", "invalid_edit", "edits")
    done: dict[int, Edit] = {}
    for edit in sorted(edits, key=lambda edit: edit.node):
        model.candidates_of(edit.node)  # refuses a node that the tree lacks
        if edit.node in done:
            raise refusal(edit, "it has two edits. Make the second on the new version.")
        above = [done[node] for node in model.tree.lineage(edit.node) if node in done]
        for other in above:
            if other.below != "keep":
                cause = f"the edit of node {other.node} replaces it. Make that edit first, alone."
                raise refusal(edit, cause)
        if edit.action == "collapse" and not model.tree.child_count[edit.node]:
            raise refusal(edit, "it is a leaf already. To remove it, collapse the node above.")
        if edit.action == "split":
            edit = _checked_split(model, edit, has_moved=bool(above))
        done[edit.node] = edit
    return list(done.values())


def refusal(edit: Edit, cause: str, code: str = "invalid_edit") -> ParameterError:
    return ParameterError(f"The edit of node {edit.node} is refused: {cause}", code, edit.feature)


def _checked_split(model: Model, edit: Edit, has_moved: bool) -> Edit:
    """`has_moved`: an edit above it changes which values reach the node."""
    tree, node = model.tree, edit.node
    feature = _feature(model, edit)
    is_same = model.schema.positions[feature.name] == tree.feature[node]
    can_keep = is_same and not math.isinf(tree.threshold[node])
    if edit.below == "keep" and not is_same:
        cause = "the splits below were made for another question. Give below regrow or collapse."
        raise refusal(edit, cause)
    only_missing = edit.feature is None and edit.threshold is None and edit.categories is None
    if only_missing and not can_keep:
        raise refusal(edit, "it only asks whether the value is missing. Give a threshold too.")
    if model.params["algorithm"] != "cart" and (edit.categories or edit.missing):
        cause = (
            f"{model.params['algorithm']} gives each category a branch, and has its own way with "
            "missing values. Train with cart to choose them."
        )
        raise refusal(edit, cause)
    region = {} if has_moved else region_of(model.schema, tree, node)
    span = region.get(feature.name, Span(feature.name))
    settled: dict[str, Any] = {"below": edit.below or ("keep" if can_keep else "regrow")}
    if not only_missing:
        settled["feature"] = feature.name
    edit = edit.model_copy(update=settled)
    if edit.threshold is not None:
        return edit.model_copy(update={"threshold": _threshold(edit, feature, span)})
    if edit.categories is not None:
        return edit.model_copy(update={"categories": _categories(edit, feature, span)})
    stored = None if has_moved or only_missing else model.candidates_of(node)
    if stored is not None and all(each.feature != feature.name for each in stored):
        raise no_candidate(edit)
    return edit


def no_candidate(edit: Edit) -> ParameterError:
    cause = (
        f"{edit.feature!r} has no candidate split there. Choose another feature, or give a "
        "threshold or categories."
    )
    return refusal(edit, cause, "no_candidate")


def _feature(model: Model, edit: Edit) -> Feature:
    schema = model.schema
    if edit.feature is None:
        if not model.tree.child_count[edit.node]:
            raise refusal(edit, "it is a leaf. Name the feature that it is to ask about.")
        return schema.features[int(model.tree.feature[edit.node])]
    names = [feature.name for feature in schema.features if not feature.only_in_formulas]
    if edit.feature not in names:
        hint = suggestion(edit.feature, names)
        cause = f"{quoted(edit.feature)} is not one of the model's features.{hint}"
        raise refusal(edit, cause, "unknown_feature")
    return schema.features[schema.positions[edit.feature]]


def _threshold(edit: Edit, feature: Feature, span: Span) -> Label:
    if feature.is_ordinal:
        level, levels = _category(edit, feature, edit.threshold), reachable(feature, span)
        if level not in levels[:-1]:
            raise _no_rows(edit, span, f"Choose a level from {_listed(levels[:-1])}.")
        return level
    if not feature.is_ordered:
        raise refusal(edit, f"{feature.name!r} has no order. Give categories, not a threshold.")
    value = feature.clean(edit.threshold)
    if value is None:
        raise refusal(edit, f"{quoted(edit.threshold)} means missing. Give a value.")
    if feature.low is None or feature.high is None or not span.present:
        raise _no_rows(edit, span, "Choose another feature.")
    low, high = (feature.encode(end) for end in (span.above, span.up_to))  # NaN if there is none
    code = feature.encode(value)
    if code <= low or code >= high or not feature.low <= code < feature.high:
        ends = max(feature.low, low), min(feature.high, high)
        least, most = (text_of(feature.decode(end)) for end in ends)
        raise _no_rows(edit, span, f"Choose a threshold between {least} and {most}.")
    return value


def _categories(edit: Edit, feature: Feature, span: Span) -> tuple[Label, ...]:
    if feature.is_ordered or feature.is_ordinal:
        raise refusal(edit, f"{feature.name!r} is ordered. Give a threshold, not categories.")
    chosen = {_category(edit, feature, value) for value in edit.categories or ()}
    here = reachable(feature, span)
    if not chosen.issubset(here):
        lost = min(map(text_of, chosen.difference(here)))
        cause = f"no row with {quoted(lost)} gets there, where {span.brief_text}. Leave it out."
        raise refusal(edit, cause, "empty_branch")
    has_pool = feature.has_pool and span.categories is None
    if len(chosen) == len(here) and not (has_pool or edit.missing == "second"):
        raise _no_rows(edit, span, "Leave at least one category out.")
    return tuple(category for category in here if category in chosen)


def reachable(feature: Feature, span: Span) -> list[Label]:
    """The feature's categories that the span holds, in order."""
    held = set(feature.categories if span.categories is None else span.categories)
    held = held.difference(span.excluded) if span.present else set()
    return [category for category in feature.categories if category in held]


def _category(edit: Edit, feature: Feature, value: Any) -> Label:
    clean = value if value in feature.codes else feature.clean(value)
    if clean in feature.codes:
        return feature.decode(feature.codes[clean])
    hint = suggestion(text_of(value), list(map(text_of, feature.categories)))
    pooled = " Rare values have no name, and take the second branch." if feature.has_pool else ""
    cause = (
        f"{quoted(value)} is not a category of {feature.name!r}, which has "
        f"{_listed(feature.categories)}.{hint}{pooled}"
    )
    raise refusal(edit, cause, "unknown_category")


def _listed(categories: Sequence[Label]) -> str:
    return first_few(map(quoted, categories), 10) or "none"


def _no_rows(edit: Edit, span: Span, remedy: str) -> ParameterError:
    where = "" if span == Span(span.feature) else f", where {span.brief_text}"
    return refusal(edit, f"a branch would have no training rows{where}. {remedy}", "empty_branch")
