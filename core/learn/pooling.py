"""Pooling the rare values of a many-valued category, and giving each of its values a branch.

A handful of rows say little about their value, and its name may point to a person. Together, the
rare values are the best guide to those that training never saw.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.data.encoding import EncodedTable
from whytree.core.data.features import Feature, Label
from whytree.core.data.schema import Schema
from whytree.core.kernels.search.held_out import MOST_FEW_VALUES
from whytree.core.learn.fold_columns import NO_GROUP, Groups
from whytree.core.model.tree import Tree, offsets

FEWEST_ROWS = 10
"""A value with fewer rows is rare. The pool needs as many, or there is nothing to learn from."""

_SHARE_OF_GROUPS = 0.04  # where groups are few, as hospitals are, no value can be in ten of them


def is_many_valued(feature: Feature) -> bool:
    return feature.has_pool or (
        len(feature.categories) > MOST_FEW_VALUES and not feature.is_ordinal
    )


def pool_rare_values(
    feature: Feature, codes: Floats, groups: Groups | None, named: Sequence[Label] = ()
) -> tuple[Feature, Floats]:
    """The feature without its rare values' names, and its column in the new codes.

    The values that a fixed split has `named` keep their names, even if this table lacks them.
    """
    if not is_many_valued(feature):
        return feature, codes
    places = np.nan_to_num(codes, nan=len(feature.categories)).astype(np.intp)
    sizes = np.bincount(places, minlength=len(feature.categories) + 1)[:-1]
    is_rare = sizes < FEWEST_ROWS
    if groups is not None:  # twelve loans of one customer say no more of a postcode than one does
        fewest = min(FEWEST_ROWS, _SHARE_OF_GROUPS * len(groups.labels))
        is_rare |= _groups_by_value(places, groups.codes, len(sizes)) < fewest
    kept = dict.fromkeys(named)
    is_rare &= np.array([category not in kept for category in feature.categories], dtype=bool)
    if sizes[is_rare].sum() < FEWEST_ROWS:
        return feature, codes
    common = tuple(feature.categories[at] for at in np.flatnonzero(~is_rare))
    alike = (v for v in kept if isinstance(v, str) == isinstance(feature.categories[0], str))
    common += tuple(value for value in alike if feature.clean(value) not in feature.codes)
    pooled = replace(feature, categories=common, has_pool=True)
    # A rare spelling of a common value is read as that value, here as in every later row.
    recoded = [pooled.encode(pooled.clean(category)) for category in feature.categories]
    return pooled, np.array([*recoded, np.nan])[places]


def _groups_by_value(places: Ints, groups: Ints, values: int) -> Ints:
    """How many groups hold each value. A row without a group is one of its own."""
    cases = np.where(groups == NO_GROUP, -1 - np.arange(len(groups)), groups)
    pairs = np.unique(cases * (values + 1) + places)
    return np.bincount(pairs % (values + 1), minlength=values + 1)[:-1]


def with_every_route(schema: Schema, tree: Tree, only_pooled: bool = False) -> Tree:
    """Route every value at each split on a many-valued category, since many miss any one node.

    A value with no rows there follows the pool, or if that has none either, the heavier branch.
    """
    filled = every_route(schema, vars(tree), tree.heavier_branch, only_pooled)
    return replace(tree, **filled) if filled else tree


def every_route(
    schema: Schema, arrays: Mapping[str, Any], heavier: Ints, only_pooled: bool
) -> dict[str, Any]:
    """What `with_every_route` changes, in the arrays of a tree or of several end to end."""
    sizes = [
        f.code_count * (f.has_pool if only_pooled else is_many_valued(f)) for f in schema.features
    ]
    if not any(sizes) or not len(nodes := np.flatnonzero(np.r_[sizes, 0][arrays["feature"]])):
        return {}
    before, categories, branches = (arrays[f"route_{x}"] for x in ("count", "category", "branch"))
    asked, starts = arrays["feature"][nodes], offsets(before)
    pool_codes = np.array([feature.unknown_code for feature in schema.features])[asked]
    counts, otherwise, last = before.copy(), heavier.copy(), starts[nodes + 1] - 1
    counts[nodes], has_pool = np.array(sizes)[asked], categories[last] == pool_codes
    otherwise[nodes[has_pool]] = branches[last[has_pool]]

    # At a node that gains routes, a category's place is its code. At any other, places are kept.
    first, owner = offsets(counts), np.arange(len(before)).repeat(before)
    kept = np.arange(len(owner)) - starts[owner]
    places = first[owner] + np.where((counts > before)[owner], categories, kept)
    category, branch = np.arange(first[-1]) - first[:-1].repeat(counts), otherwise.repeat(counts)
    category[places], branch[places] = categories, branches
    return {"route_count": counts, "route_category": category, "route_branch": branch}


def without_unseen_routes(schema: Schema, tree: Tree, table: EncodedTable, rows: Ints) -> Tree:
    """Let a value that `rows` lack fall back, as a new one will in use, unless there is a pool."""
    owner = np.arange(len(tree)).repeat(tree.route_count)
    is_kept = np.ones(len(owner), bool)
    for at, feature in enumerate(schema.features):
        if is_many_valued(feature) and not feature.has_pool:
            asks = tree.feature[owner] == at
            is_kept[asks] = np.isin(tree.route_category[asks], table.columns[at][rows])
    return replace(
        tree,
        route_count=np.bincount(owner[is_kept], minlength=len(tree)).astype(tree.route_count.dtype),
        route_category=tree.route_category[is_kept],
        route_branch=tree.route_branch[is_kept],
    )
