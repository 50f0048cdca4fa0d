"""Choosing a card's size by cross-validation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from whytree.core.arrays import Floats
from whytree.core.learn.folds import Fold, RepeatedFolds, forward_folds
from whytree.core.learn.scorecard.examples import Examples
from whytree.core.learn.scorecard.sample import Sample
from whytree.core.learn.scorecard.terms import Card, Membership
from whytree.core.model.scorecard import Scorecard

_FOLDS = 3
_NEGLIGIBLE = 0.001  # of what all the splits gain
_TINY = 1e-12
_MOST_ROWS_FOR_ALL_FOLDS = 50_000  # above it, one fold is a large enough holdout


def tuning_folds(sample: Sample, seed: int) -> list[Fold]:
    """As places in the sample. A single row has none."""
    training, rows = sample.training, sample.rows
    count = 1 if len(rows) > _MOST_ROWS_FOR_ALL_FOLDS else _FOLDS
    folds = forward_folds(training, training.times.values, rows, count) if training.times else []
    if not folds and len(rows) > 1:
        dealt = RepeatedFolds(training, rows, _FOLDS, 1, seed)
        folds = [dealt[number] for number in range(min(count, len(dealt)))]
    return [(sample.places(seen), sample.places(held_out)) for seen, held_out in folds]


def held_out_losses(path: Sequence[Card], held_out: Examples, sizes: int) -> Floats:
    """[size, row] deviances. Past the end of `path`, they are its largest card's."""
    membership = Membership(held_out.bins)
    scores = (card.scores(membership.matrix(card.splits)) for card in path[:sizes])
    losses = np.array([held_out.losses(held_out.predicted(own)) for own in scores])
    return losses.take(np.arange(sizes), axis=0, mode="clip")


def tuned(
    card: Scorecard, losses: Floats, folds: Sequence[Fold], sample: Sample, one_se: bool
) -> Scorecard:
    """The card at its best size. `losses` is [size, row], for the folds' held-out rows."""
    rows = np.concatenate([held_out for _, held_out in folds])
    shares = sample.examples.weights[rows] / sample.examples.weights[rows].sum()
    means, errors = _mean_and_error(losses, shares)
    best = int(means.argmin())
    gain, error = _mean_and_error((losses[0] - losses[best])[None], shares)
    # The best of many sizes gains a standard error by luck.
    if gain[0] <= error[0] or not _can_test(folds, sample):
        size = 0
    elif one_se:
        size = int(np.argmax(means <= means[best] + errors[best]))
    else:
        noise = 1.0 if sample.examples.is_logistic else means[best] + _TINY
        size = _without_negligible(card, _mean_size(means / noise / np.square(shares).sum()))
    path = tuple(
        entry._replace(cv_loss=sample.loss(mean), cv_se=sample.loss(error))
        for entry, mean, error in zip(card.path, means.tolist(), errors.tolist(), strict=True)
    )
    return replace(card, path=path, splits=size)


def _can_test(folds: Sequence[Fold], sample: Sample) -> bool:
    """Whether two classes are each held out in a fold that also learned them.

    If just one is, any split that makes it likelier seems to gain, and no row can refute it.
    """
    if not sample.examples.is_logistic:
        return True
    tested = [np.intersect1d(sample.outcomes[seen], sample.outcomes[held]) for seen, held in folds]
    return len(np.unique(np.concatenate(tested))) > 1


def _mean_size(deviances: Floats) -> int:
    """Weighted by each size's held-out likelihood. Where many sizes do about as well, which of them
    does best is mostly luck, and their mean is the steadier choice.
    """
    likelihoods = np.exp((deviances.min() - deviances) / 2)
    return round(float(np.average(np.arange(len(deviances)), weights=likelihoods)))


def _without_negligible(card: Scorecard, size: int) -> int:
    losses = np.array([entry.train_loss for entry in card.path])
    return int(np.argmax(losses <= losses[size] + _NEGLIGIBLE * abs(losses[0] - losses[size])))


def _mean_and_error(losses: Floats, shares: Floats) -> tuple[Floats, Floats]:
    means = (losses * shares).sum(axis=1)
    return means, np.sqrt(np.square((losses - means[:, None]) * shares).sum(axis=1))
