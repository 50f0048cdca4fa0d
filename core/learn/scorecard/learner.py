"""Learning a scorecard: a sum of small trees, in the manner of FIGS (Tan et al. 2022)."""

import math
from itertools import pairwise

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.kernels.scorecard.splitter import Layout
from whytree.core.learn.folds import shuffle
from whytree.core.learn.limits import limits_for
from whytree.core.learn.monotone import directions_for
from whytree.core.learn.parameters import CARD_DEPTH, Parameters, PointsScale
from whytree.core.learn.scorecard.binning import column_bins
from whytree.core.learn.scorecard.examples import Examples
from whytree.core.learn.scorecard.grower import Grower
from whytree.core.learn.scorecard.points import Rounding, node_points
from whytree.core.learn.scorecard.splitter import Splitter
from whytree.core.learn.scorecard.teacher import made_up, padded, teachers_answers
from whytree.core.learn.scorecard.terms import Card, Membership, Solver
from whytree.core.learn.scorecard.tree_builder import TreeBuilder, breadth_first
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.policy import Policy
from whytree.core.model.scorecard import CardSize, Scorecard, trees_of
from whytree.core.model.tree import offsets
from whytree.core.thread_pool import ThreadPool

_MOST_ROWS = 200_000
_MOST_TAUGHT_ROWS = 10_000
_PADDED_ROWS = 15_000
_RIDGE = 0.1
_LEAF_ROWS = 10


def grow_scorecard(
    training: TrainingSet, params: Parameters, rows: Ints, pool: ThreadPool, policy: Policy | None
) -> Scorecard:
    task = _Task(training, params, rows, policy, pool)
    return task.scorecard(task.path(task.taught()))


class _Task:
    def __init__(
        self,
        training: TrainingSet,
        params: Parameters,
        rows: Ints,
        policy: Policy | None,
        pool: ThreadPool,
    ) -> None:
        self._training, self._params, self._pool = training, params, pool
        self._rows = rows[shuffle(training, rows, params.random_state)[0]]
        self._sample = sample = self._rows[:: math.ceil(len(rows) / _MOST_ROWS)]
        columns = [column[sample] for column in training.table.columns]
        self._bins = [column_bins(training.schema, *pair) for pair in enumerate(columns)]
        weights = np.ones(len(sample)) if training.weights is None else training.weights[sample]
        outcomes, self._mean, self._deviation = training.outcomes[sample], 0.0, 1.0
        if classes := training.classes:
            targets = (outcomes == np.arange(len(classes) == 2, len(classes))[:, None]) * 1.0
            of_class = _favoured_class(training, outcomes, policy) if len(classes) == 2 else None
            self._rounding = Rounding.of_odds(params.scale or PointsScale(), of_class)
        else:
            self._mean = float(np.average(outcomes, weights=weights))
            self._deviation = math.sqrt(np.average((outcomes - self._mean) ** 2, weights=weights))
            targets = self._scaled(outcomes[None])
            largest = float(np.abs(outcomes).max())
            self._rounding = Rounding.of_amounts(self._mean, self._deviation, largest)
        bins = np.array([own.of(column) for own, column in zip(self._bins, columns, strict=True)])
        self.real = Examples(bins, targets, weights / weights.mean(), len(sample), bool(classes))

    def _scaled(self, values: Floats) -> Floats:
        return (values - self._mean) / (self._deviation or 1.0)

    def taught(self) -> Examples:
        real, seed = self.real, self._params.random_state
        if len(real) > _MOST_TAUGHT_ROWS:
            return real
        sources = made_up(len(real.bins), len(real), min(20 * len(real), _PADDED_ROWS), seed)
        quiet = ThreadPool(self._params.n_jobs, lambda _: self._pool.advance())
        answers = teachers_answers(self._training, self._sample, sources, seed, quiet)
        return padded(real, sources, self._scaled(answers.T[-len(real.targets) :]))

    def path(self, examples: Examples) -> list[Card]:
        params, features = self._params, self._training.schema.features
        least = params.min_samples_leaf or max(min(_LEAF_ROWS, examples.real // 50), 1)
        limited = params.model_copy(update={"min_samples_leaf": least})
        directions, outputs = directions_for(self._training, params), len(examples.targets)
        scores = range(outputs) if outputs > 1 else [int(examples.is_logistic)]
        leading = directions.output if outputs > 1 else 0
        layout = Layout(
            first_cell=offsets(np.array([own.size for own in self._bins])),
            is_ordered=np.array([feature.is_ordered for feature in features]),
            directions=np.column_stack([directions.of_score(score).signs for score in scores]),
            min_rows=float(limits_for(limited, self._training, self._sample).min_leaf_rows),
            ridge=_RIDGE,
        )
        solver = Solver(examples, _RIDGE)
        splitter = Splitter(solver, layout, params.max_depth or CARD_DEPTH, leading)
        return Grower(solver, splitter, self._pool.advance).path(params.max_splits)

    def scorecard(self, path: list[Card]) -> Scorecard:
        real, rounding, membership = self.real, self._rounding, Membership(self.real.bins)
        splits = [next(s for s in b.splits if s not in a.splits) for a, b in pairwise(path)]
        unit = 0.5 if real.is_logistic else self._deviation**2
        wholes, losses = [], []
        for card in path:
            members = membership.matrix(card.splits)
            shares = np.array([real.weights[own].sum() for own in members.view(bool)]) / len(real)
            wholes.append(rounding.whole(card, shares))
            scores = rounding.card_of(card.splits, wholes[-1]).scores(members)
            losses.append(_brief(unit * real.deviance(real.predicted(scores)) / len(real)))
        gains = dict(zip(splits, (-np.diff(losses)).clip(0).tolist(), strict=True))
        roots = [split for split in splits if not split.node.split]
        layouts = [breadth_first(root, splits) for root in roots] or [breadth_first(None, ())]
        builder = TreeBuilder(self._training, self._rows, self._bins, self._pool)
        grown = tuple(builder.tree(places, gains) for places in layouts)
        where = {s: (t, n) for t, own in enumerate(layouts) for n, (_, s) in enumerate(own)}
        order = tuple(where[split] for split in splits)
        sizes = []
        for size, (card, whole, loss) in enumerate(zip(path, wholes, losses, strict=True)):
            terms = dict(zip(card.splits, whole.T[1:], strict=True))
            parts = [
                node_points(tree, breadth_first(root, card.splits), terms, rounding.step)
                for tree, root in zip(trees_of(grown, order[:size]), roots, strict=False)
                if size
            ]
            points = np.vstack(parts or [np.zeros(len(whole))]).astype(np.int64).tolist()
            base = tuple(whole[:, 0].astype(np.int64).tolist())
            sizes.append(CardSize(base, tuple(map(tuple, points)), loss))
        return Scorecard(grown, order, tuple(sizes), len(order), rounding.scale)


def _favoured_class(training: TrainingSet, outcomes: Ints, policy: Policy | None) -> int:
    """More points are better: they count against the adverse class, or else the rarer."""
    adverse = policy.adverse_position(training.classes) if policy else None
    return int(2 * outcomes.sum() > len(outcomes)) if adverse is None else 1 - adverse


def _brief(figure: float) -> float:
    return float(f"{figure:.8g}")
