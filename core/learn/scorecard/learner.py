"""Learning a scorecard: a sum of small trees, in the manner of FIGS (Tan et al. 2022).

`sample` bins the rows, `teacher` pads a small table, `grower` chooses the splits and fits their
`terms`, `refiner` moves their thresholds, `tuning` picks the size, and `card_builder` makes
trees with whole points of it all.
"""

import math
from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from whytree.core.arrays import Floats, Ints
from whytree.core.kernels.scorecard.splitter import Layout
from whytree.core.learn.folds import Fold
from whytree.core.learn.limits import limits_for
from whytree.core.learn.monotone import directions_for
from whytree.core.learn.parameters import CARD_DEPTH, Parameters, PointsScale
from whytree.core.learn.scorecard.card_builder import scorecard_from
from whytree.core.learn.scorecard.examples import Examples
from whytree.core.learn.scorecard.grower import Grower
from whytree.core.learn.scorecard.points import Rounding
from whytree.core.learn.scorecard.sample import Sample
from whytree.core.learn.scorecard.splitter import Splitter
from whytree.core.learn.scorecard.teacher import Effort, prepare_lesson, teacher_shares
from whytree.core.learn.scorecard.terms import Card, Membership, Solver
from whytree.core.learn.scorecard.tuning import held_out_losses, tuned, tuning_folds
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.ensemble import probabilities_from
from whytree.core.model.policy import Policy
from whytree.core.model.scorecard import Scorecard
from whytree.core.model.tree import offsets
from whytree.core.thread_pool import ThreadPool

_TAUGHT_ROWS = range(50, 10_001)
"""With fewer rows a teacher knows no more than the card. With more, the card needs none."""
_MOST_PADDED_CELLS = 1_000_000
_EFFORT, _FOLD_EFFORT = Effort(15_000, 60, 80), Effort(4_000, 20, 30)
_RIDGE, _TAUGHT_RIDGE = 1.0, 0.1  # teachers have smoothed their answers already
_LEAF_ROWS = 10
_MOST_ROWS, _QUICK_ROWS = 200_000, 10_000  # plenty for a few dozen numbers


def grow_scorecard(
    training: TrainingSet, params: Parameters, rows: Ints, pool: ThreadPool, policy: Policy | None
) -> Scorecard:
    # A least size of leaf that was asked for must hold of all rows, and not just of a sample.
    most_rows = len(rows) if params.min_samples_leaf else _MOST_ROWS
    sample = Sample(training, rows, params.random_state, most_rows)
    folds = tuning_folds(sample, params.random_state)
    tables = _tables(sample, folds, params.random_state, pool)[: None if params.is_tuned else 1]

    def grow(examples: Examples) -> list[Card]:
        path = _path(examples, sample, params, pool)
        pool.advance(0.5 / len(tables))
        return path

    threads = pool.threads_for(len(sample) * len(sample.bins))
    # More BLAS threads would only wait for each other on such small systems, and may change bits.
    with threadpool_limits(1, "blas"):
        path, *fold_paths = pool.map(grow, tables, threads)
    card = scorecard_from(path, sample, _rounding(sample, params, policy), pool)
    if not fold_paths:
        return card
    losses = [
        held_out_losses(own, sample.examples.take(held_out), len(card.path))
        for own, (_, held_out) in zip(fold_paths, folds, strict=True)
    ]
    return tuned(card, np.hstack(losses), folds, sample, params.pruning == "cv_1se")


def quick_answers(
    training: TrainingSet, params: Parameters, fold: Fold, pool: ThreadPool
) -> Floats:
    """[row, class] probabilities or [row, 1] values for a fold's held-out rows, from a rough card.

    It has no teachers, and takes its size from BIC, so it costs a fraction of a real one.
    """
    sample = Sample(training.for_learners, fold[0], params.random_state, _QUICK_ROWS)
    real, seen = sample.examples, Membership(sample.examples.bins)

    def information_criterion(card: Card) -> float:
        predicted = real.predicted(card.scores(seen.matrix(card.splits)))
        deviance = real.deviance(predicted)
        misfit = deviance if real.is_logistic else len(real) * math.log(real.noise(predicted))
        return misfit + card.coefficients.size * math.log(len(real))

    card = min(_path(real, sample, params, pool), key=information_criterion)
    members = Membership(sample.binned(fold[1])).matrix(card.splits)
    scores = card.scores(members).T
    return (
        probabilities_from(scores) if real.is_logistic else sample.mean + sample.deviation * scores
    )


def _tables(sample: Sample, folds: Sequence[Fold], seed: int, pool: ThreadPool) -> list[Examples]:
    """What to fit the card to, and then each fold's. A fold's teachers see only its own rows."""
    real, everything = sample.examples, np.arange(len(sample))
    if len(sample) not in _TAUGHT_ROWS:
        pool.advance(0.5)
        return [real, *(real.take(seen) for seen, _ in folds)]
    lessons, quiet = [], ThreadPool(1, lambda _: pool.advance())
    most_rows = min(20 * len(sample), _MOST_PADDED_CELLS // (len(real.bins) * len(real.targets)))
    for seen, held_out in (everything, everything[:0]), *folds:
        effort = _FOLD_EFFORT if len(held_out) else _EFFORT
        effort = effort._replace(rows=min(effort.rows, most_rows))
        lessons.append(prepare_lesson(sample, seen, held_out, effort, seed, quiet))
        pool.advance(0.5 / (1 + len(folds)))
    shares = teacher_shares(lessons[1:], real.take(np.concatenate([own for _, own in folds])))
    return [lesson.taught(shares) for lesson in lessons]


def _path(examples: Examples, sample: Sample, params: Parameters, pool: ThreadPool) -> list[Card]:
    training, outputs = sample.training, len(examples.targets)
    least: float = max(min(_LEAF_ROWS, examples.real // 50), 1)
    if params.min_samples_leaf:  # of which a fold needs only its share
        asked = limits_for(params, training, sample.all_rows).min_leaf_rows
        least = asked * examples.real / len(sample)
    ridge = _TAUGHT_RIDGE if examples.real < len(examples) else _RIDGE
    directions = directions_for(training, params)
    scores = range(outputs) if outputs > 1 else [int(examples.is_logistic)]
    layout = Layout(
        first_cell=offsets(np.array([own.size for own in sample.bins])),
        is_ordered=np.array([feature.is_ordered for feature in training.schema.features]),
        directions=np.column_stack([directions.of_score(score).signs for score in scores]),
        min_rows=float(least),
        ridge=ridge,
    )
    solver, leading = Solver(examples, ridge), directions.output if outputs > 1 else 0
    splitter = Splitter(solver, layout, params.max_depth or CARD_DEPTH, leading)
    return Grower(solver, splitter, pool.advance).path(params.max_splits)


def _rounding(sample: Sample, params: Parameters, policy: Policy | None) -> Rounding:
    """Of two classes, more points are better: they count against the adverse, or else the rarer."""
    classes, outcomes, favoured = sample.training.classes, sample.outcomes, None
    if classes is None:
        return Rounding.of_amounts(sample.mean, sample.deviation, float(np.abs(outcomes).max()))
    if len(classes) == 2:
        adverse = policy.adverse_position(classes) if policy else None
        favoured = int(2 * outcomes.sum() > len(outcomes)) if adverse is None else 1 - adverse
    return Rounding.of_odds(params.scale or PointsScale(), favoured)
