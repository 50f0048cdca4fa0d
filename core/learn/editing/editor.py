"""Applies edits to a tree, and computes its counts and values again from the training rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from whytree.core.data.encoding import EncodedTable, encode_table
from whytree.core.data.features import UNSEEN, tidy
from whytree.core.errors import DataError
from whytree.core.learn.editing.best_splits import best_split
from whytree.core.learn.editing.grafting import Grafter
from whytree.core.learn.editing.nodes import Node, as_fixed, nodes_of
from whytree.core.learn.editing.recounting import Recounter, Rows
from whytree.core.learn.learner import LEARNERS, TreeLearner
from whytree.core.learn.limits import limits_for, split_penalties
from whytree.core.learn.monotone import directions_for, make_monotone
from whytree.core.learn.ordinal import with_level_routes
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet, summarise_table
from whytree.core.model.conditions import branch_conditions, joined
from whytree.core.model.edits import Edit, checked_edits, no_candidate, reachable, refusal
from whytree.core.model.fixed_splits import located
from whytree.core.model.model import Model
from whytree.core.model.monotone_proof import find_violation
from whytree.core.model.regions import Span, clauses, region_of
from whytree.core.model.size import tree_bytes
from whytree.core.model.tree import NO_BRANCH, Tree
from whytree.core.notices import Notice
from whytree.core.thread_pool import Progress, ThreadPool

_BRANCHES = {"first": 0, "second": 1}


class Edited(NamedTuple):
    model: Model
    edits: list[tuple[Edit, str]]
    """From the root down, each with what it did in a sentence."""
    notices: list[Notice]


def as_read_by(model: Model, training: TrainingSet, table: Any) -> TrainingSet:
    """`training` in the model's own codes. `table` has the rows that it kept, or all."""
    encoded = encode_table(model.schema, table)
    if len(training) < encoded.rows:
        columns = [column[training.source_rows] for column in encoded.columns]
        encoded = EncodedTable(columns, len(training))
    pairs = zip(model.schema.features, encoded.columns, strict=True)
    has_new = any(not f.is_ordered and (codes == UNSEEN).any() for f, codes in pairs)
    if has_new or training.classes != model.classes:
        raise other_rows()
    digests = summarise_table(encoded, ThreadPool(training.n_jobs))[1]
    return replace(training, schema=model.schema, table=encoded, digests=digests)


def was_grown_on(model: Model, training: TrainingSet) -> bool:
    """Whether counting these rows gives every node what it has."""
    recounter = Recounter(training, Parameters.of(model.params), ThreadPool(training.n_jobs))
    root = nodes_of(model.schema, model.tree)[0]
    stored, found = model.tree, recounter.tree(root, recounter.all_of(np.arange(len(training))))
    return (
        len(stored) == len(found)
        and all(
            np.allclose(getattr(stored, name), getattr(found, name), rtol=1e-6, atol=1e-9)
            for name in ("samples", "weight", "counts")
        )
        and np.allclose(
            stored.raw_value[0], found.value[0], 1e-6, 1e-6 * math.sqrt(found.impurity[0])
        )
    )


def other_rows() -> DataError:
    message = (
        "These are not the rows that the tree was grown on, so its counts would change where "
        "nobody edited it. Train on them first, and edit that tree."
    )
    return DataError(message, "other_rows")


def edit_tree(
    model: Model, training: TrainingSet, edits: Sequence[Edit], progress: Progress | None = None
) -> Edited:
    """`training` is in the model's codes. Splits that pruning had cut are not kept."""
    checked = checked_edits(model, edits)
    editor = _Editor(model, training, ThreadPool(training.n_jobs, progress))
    for edit in checked:
        editor.apply(edit)
    return editor.finish(checked)


def with_every_split_fixed(model: Model, n_jobs: int | None) -> Parameters:
    """Parameters that learn this very tree from any rows: only its counts and values."""
    whole = as_fixed(model.schema, nodes_of(model.schema, model.tree)[0], whole=True)
    own: dict[str, Any] = {
        "fixed_splits": whole,
        "pruning": "none",
        "ccp_alpha": None,
        "n_jobs": n_jobs,
    }
    own |= {"shrinkage": model.shrinkage, "range_margin": model.params.get("range_margin")}
    return Parameters.of(model.params).model_copy(update=own)


class _Editor:
    def __init__(self, model: Model, training: TrainingSet, pool: ThreadPool) -> None:
        self._model, self._training, self._pool = model, training, pool
        self._all = np.arange(len(training), dtype=np.int32)
        params = Parameters.of(model.params)
        learner = LEARNERS[params.algorithm]
        assert isinstance(learner, TreeLearner)
        self._grafter = Grafter(learner.grow, training, pool)
        self._penalties = split_penalties(training.for_learners) if params.is_tuned else None
        if params.is_tuned and learner.prepare_tuning:
            params = learner.prepare_tuning(self._grafter.for_growers, params, self._all)
        self._params, self._recounter = params, Recounter(training, params, pool)
        self._rows = self._recounter.all_of(self._all)
        nodes = nodes_of(model.schema, model.tree)
        for number, split in located(model.tree, model.params):
            nodes[number].by_hand, nodes[number].others = split.by_hand, split.others
        self._root, self._by_hand = nodes[0], [n for n, node in enumerate(nodes) if node.by_hand]

    def apply(self, edit: Edit) -> None:
        node, rows, depth = self._find(edit)
        if edit.action == "collapse":
            node.become(Node(by_hand=True, number=edit.node))
        elif edit.action == "grow":
            self._grow(edit, node, rows)
        else:
            self._split(edit, node, rows, depth)

    def finish(self, edits: Sequence[Edit]) -> Edited:
        schema, old = self._model.schema, self._model.tree
        training, criterion = self._grafter.for_growers, self._params.criterion
        tree = self._recounter.tree(self._root, self._rows)
        tree = make_monotone(
            training.schema, tree, directions_for(training, self._params), criterion
        )
        tree = with_level_routes(schema, tree)
        for lost in self._recounter.removed:
            if lost.by_hand:
                above = [e for e in edits if e.node in old.lineage(lost.number or 0)] or edits
                cause = (
                    f"the split that was set by hand at node {lost.number} would have a branch "
                    "with no training rows. Change or collapse that node too."
                )
                raise refusal(above[0], cause, "empty_branch")
        self._training.size_limit.check(tree_bytes(tree))
        fixed = [split.model_dump(mode="json") for split in as_fixed(schema, self._root)]
        params = {**self._model.params, "fixed_splits": fixed}
        model = replace(self._model, learned=tree, params=params, cuts=(), tuning=(), candidates={})
        if model.directions and (
            fault := find_violation(schema, tree, model.values, model.directions)
        ):
            cause = (
                f"the new tree would break a monotone constraint. {fault.text} Try another split."
            )
            raise refusal(edits[0], cause, "not_monotone")
        places = {node.number: at for at, node in enumerate(self._root.breadth_first())}
        for edit in edits:
            if edit.node not in places:
                raise _unreached(edit)
        described = [(edit, self._sentence(edit, tree, places)) for edit in edits]
        return Edited(model, described, [*self._notices(tree), *_overruled(tree, edits, places)])

    def _find(self, edit: Edit) -> tuple[Node, Rows, int]:
        """The node with its rows and depth, now that the edits above it are made."""
        lineage = self._model.tree.lineage(edit.node)
        node, rows, depth = self._root, self._rows, 0
        while node.number != edit.node:
            parts = self._recounter.divide(node, rows)
            if node.number != edit.node:  # or it took the place of a split that was removed
                pairs = zip(node.children, parts, strict=True)
                if not (onward := [pair for pair in pairs if pair[0].number in lineage]):
                    raise _unreached(edit)
                (node, rows), depth = onward[0], depth + 1
        return node, rows, depth

    def _grow(self, edit: Edit, top: Node, rows: Rows) -> None:
        """A person asked for it, so the limits on the tree's size give way. Those on rows hold."""
        leaves = [
            (node, here, 0)
            for node, here, _ in self._recounter.walk(top, rows)
            if not node.children and (node is top or not node.by_hand)
        ]
        unlimited: dict[str, Any] = {"max_depth": edit.levels or 1, "min_impurity_decrease": 0.0}
        if self._params.pruning_method == "error":
            unlimited["pruning"] = "none"
        params = self._params.model_copy(update=unlimited)
        self._grafter.graft(leaves, params, self._all, self._penalties)
        grown = [node for leaf, _, _ in leaves for node in leaf.breadth_first() if node.children]
        if not grown:
            cause = (
                "its rows are too few or too alike for any split to be found. Give a feature with "
                "a threshold or categories to split it anyway."
            )
            raise refusal(edit, cause, "no_candidate")
        for node in grown:
            node.by_hand = True
        top.number = edit.node

    def _split(self, edit: Edit, node: Node, rows: Rows, depth: int) -> None:
        new, leaves = self._new_split(edit, node, rows), node.leaves
        if edit.missing and not (math.isinf(new.threshold) and edit.missing == "second"):
            if math.isinf(new.threshold):
                raise refusal(
                    edit, "it would only ask whether the value is missing. Leave missing out."
                )
            new.missing = _BRANCHES[edit.missing]
        if edit.below == "keep":
            self._adopt(new, node, rows)
        new.by_hand, new.number = True, edit.node
        is_first = self._recounter.branches(new, rows) == 0
        node.become(new)
        parts = self._recounter.divide(node, rows)
        if not (node.by_hand and node.number == edit.node):
            remedy = (
                "List categories that some of its rows have, and leave out some that others do."
            )
            if edit.threshold is not None:
                present = ~np.isnan(self._training.table.columns[new.feature][rows.numbers])
                remedy = f"Choose a {'lower' if is_first[present].any() else 'higher'} threshold."
            cause = f"a branch would have no training rows. {remedy}"
            raise refusal(edit, cause, "empty_branch")
        if edit.below == "regrow":
            below = [(c, part, depth + 1) for c, part in zip(node.children, parts, strict=True)]
            room = leaves - len(below)
            self._grafter.graft(below, self._params, self._all, self._penalties, room)

    def _new_split(self, edit: Edit, old: Node, rows: Rows) -> Node:
        """With leaves for children."""
        if edit.feature is None:
            return replace(old, routes=dict(old.routes), children=[Node(), Node()])
        schema = self._model.schema
        position = schema.positions[edit.feature]
        feature, new = schema.features[position], Node(position, children=[Node(), Node()])
        if edit.threshold is not None:
            new.threshold = feature.encode(edit.threshold)
        elif edit.categories is not None:
            tree = self._model.tree
            span = region_of(schema, tree, edit.node).get(feature.name, Span(feature.name))
            new.routes = {int(feature.codes[other]): 1 for other in reachable(feature, span)}
            new.routes |= {int(feature.codes[listed]): 0 for listed in edit.categories}
            new.others = 1
        elif best := best_split(
            self._grafter.for_growers, self._params, position, rows, self._pool
        ):
            return best
        else:
            raise no_candidate(edit)
        return new

    def _adopt(self, new: Node, old: Node, rows: Rows) -> None:
        """Give the new split the old one's subtrees, and its branch for missing values."""
        if math.isinf(new.threshold):
            return
        if math.isnan(new.threshold) and self._params.algorithm != "cart":
            new.routes, new.missing, new.children = old.routes, old.missing, old.children
            return
        is_swapped = False
        if math.isnan(new.threshold):  # the categories that were listed may be the second branch's
            splits = (replace(each, missing=NO_BRANCH) for each in (old, new))
            before, after = (self._recounter.branches(split, rows) for split in splits)
            is_known = (before != NO_BRANCH) & (after != NO_BRANCH)
            is_swapped = 2 * np.sum(is_known & (before != after)) > is_known.sum()
        new.children = old.children[::-1] if is_swapped else old.children
        if new.missing == NO_BRANCH and old.missing != NO_BRANCH:
            new.missing = 1 - old.missing if is_swapped else old.missing

    def _sentence(self, edit: Edit, tree: Tree, places: dict[int | None, int]) -> str:
        schema, old, number = self._model.schema, self._model.tree, places[edit.node]
        where = " and ".join(clauses(region_of(schema, old, edit.node))) or "all rows"
        before, after = _leaves_below(old, edit.node), _leaves_below(tree, number)
        was = f"asked {self._question(old, edit.node)}" if before > 1 else "was a leaf"
        now = f"now asks {self._question(tree, number)}" if after > 1 else "is now a leaf"
        change = f"{was}, and {now}."
        if edit.action == "grow" and before > 1:
            change = "was grown."
        if before != after and max(before, after) > 2:
            change += f" The leaves there went from {before:,} to {after:,}."
        elif edit.below == "regrow" and after > 2:
            change += " The splits below it were grown again."
        undone = [str(n) for n in self._by_hand if n not in places and edit.node in old.lineage(n)]
        if undone:
            nodes = "node" if len(undone) == 1 else "nodes"
            change += f" That undid what was set by hand at {nodes} {joined(undone)}."
        return f"Node {edit.node} ({where}) {change}"

    def _question(self, tree: Tree, node: int) -> str:
        first, *others = branch_conditions(self._model.schema, tree, node)
        if len(others) > 1 and isinstance(first.operand, list):
            return f"for {first.feature}"
        return f"whether {Span.of(first).brief_text}"

    def _notices(self, tree: Tree) -> Iterator[Notice]:
        if numbers := sorted({n.number for n in self._recounter.removed if n.number is not None}):
            message = (
                "After the edit some splits no longer divided their rows, and were removed: "
                f"those that were numbered {joined(map(str, numbers))}."
            )
            yield Notice("splits_removed", message)
        fewest = limits_for(self._params, self._training, self._all).min_leaf_rows
        old = self._model.tree
        smallest = tree.samples[tree.child_count == 0].min()
        if smallest < min(fewest, old.samples.min()):
            message = (
                f"Node {int(tree.samples.argmin())} of the edited tree rests on {tidy(smallest):g} "
                f"training rows, where training allows no leaf fewer than {fewest}."
            )
            yield Notice("small_leaf", message)


def _overruled(
    tree: Tree, edits: Sequence[Edit], places: dict[int | None, int]
) -> Iterator[Notice]:
    for edit in edits:
        branches = list(tree.children(places[edit.node]))
        if not np.array_equal(tree.value[branches], tree.raw_value[branches]):
            message = (
                f"To keep a monotone constraint, a branch of node {edit.node} answers otherwise "
                "than its own rows would."
            )
            yield Notice("edit_constrained", message)


def _unreached(edit: Edit) -> Exception:
    cause = "after the edit above it, it has no rows to divide. Make that edit first, alone."
    return refusal(edit, cause, "empty_branch")


def _leaves_below(tree: Tree, top: int) -> int:
    nodes = [top]
    for node in nodes:
        nodes += tree.children(node)
    return int(np.count_nonzero(tree.child_count[nodes] == 0))
