"""Telling whoever trains a tree that a scorecard would clearly do better on their table."""

from collections.abc import Sequence

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.learn.folds import Fold
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.scorecard.learner import quick_answers
from whytree.core.learn.training_set import TrainingSet
from whytree.core.notices import Notice
from whytree.core.report.champion_challenger import FEWEST_ROWS, PairedTest
from whytree.core.report.held_out import Answers
from whytree.core.report.metrics import log_losses
from whytree.core.thread_pool import ThreadPool

_STANDARD_ERRORS = 2
_LEAST_GAIN = 0.02  # of the tree's loss
_FEWEST_ROWS_FOR_A_TRIAL = 300  # held out. With fewer, a rough card is seldom clearly better.
_MOST_CLASSES_FOR_A_TRIAL = 5  # as its cost, and the card, grow with them


def from_trial(
    tree: Answers, training: TrainingSet, params: Parameters, folds: Sequence[Fold]
) -> list[Notice]:
    """By one rough card, in the last fold. `params` are the card's."""
    has_few_rows = len(folds[-1][1]) < _FEWEST_ROWS_FOR_A_TRIAL
    if has_few_rows or len(training.classes or ()) > _MOST_CLASSES_FOR_A_TRIAL:
        return []
    card = quick_answers(training, params, folds[-1], ThreadPool(1))
    return from_answers(tree.take(tree.fold == len(folds) - 1), card, training, in_training=True)


def from_answers(
    tree: Answers, card: Floats, training: TrainingSet, in_training: bool
) -> list[Notice]:
    """`card` answers the same rows, which are of the training table or of a validation table."""
    test, groups = PairedTest(), _groups(tree.rows, training) if in_training else None
    test.add(
        _losses(tree.values, tree, training), _losses(card, tree, training), tree.weights, groups
    )
    before, after = test.champion.mean, test.challenger.mean
    matters = test.cases >= FEWEST_ROWS and test.gain > _LEAST_GAIN * before
    if not (matters and test.is_significant(_STANDARD_ERRORS)):
        return []
    measure, power = ("a log loss", 1.0) if training.classes else ("an RMSE", 0.5)
    message = (
        f"A scorecard does clearly better on this table: on {test.rows:,} held-out rows it had "
        f"{measure} of {_shown(after**power)}, and the tree as trained had "
        f'{_shown(before**power)}. To get one, train with the algorithm "scorecard".'
    )
    return [Notice("scorecard_is_better", message)]


def _shown(figure: float) -> str:
    return f"{float(f'{figure:.4g}'):,.10g}"


def _groups(rows: Ints, training: TrainingSet) -> Ints | None:
    if training.groups is None:
        return None
    return np.asarray(training.groups.codes[np.searchsorted(training.source_rows, rows)])


def _losses(values: Floats, truth: Answers, training: TrainingSet) -> Floats:
    """A class that training never saw has no probability."""
    if not training.classes:
        return np.asarray(np.square(values.ravel() - truth.outcomes))
    is_actual = truth.outcomes[:, None] == np.arange(len(training.classes))
    return log_losses((values * is_actual).sum(axis=1))
