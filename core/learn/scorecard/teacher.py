"""Distillation: a small table is padded with made-up rows, and other models say what they would be.

A card that copies their smooth answers chases less noise than one fitted to the outcomes alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from whytree.core.arrays import Floats, Ints
from whytree.core.data.encoding import EncodedTable
from whytree.core.learn.ensembles.boosting import grow_boosting
from whytree.core.learn.ensembles.forest import grow_forest
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.scorecard.examples import Examples
from whytree.core.learn.scorecard.linear import linear_scores, minimised
from whytree.core.learn.scorecard.sample import Sample
from whytree.core.model.size import NO_LIMIT
from whytree.core.predict.ensembles.packed_trees import PackedTrees
from whytree.core.thread_pool import ThreadPool

_SWAPPED = 0.25  # of a made-up row's values
_OUTCOMES_SHARE = 0.15  # of the weight
_TOWARD_EQUAL, _TOWARD_ONE = 20.0, 4.0  # ridges on how the teachers' shares differ, and their sum
_FOREST_LEAF = 3
_REACH = 10.0  # boosting's rounds times its learning rate
_UNSEEN_VOTES = 0.01


class Effort(NamedTuple):
    rows: int
    """The real and the made-up rows together."""
    trees: int
    rounds: int


class Lesson(NamedTuple):
    """What each teacher says, as [teacher, output, row] scores less the constant one."""

    examples: Examples
    """The real rows and then the made-up ones. Only the real ones have targets."""
    opinions: Floats
    constant: Floats
    held_out: Floats
    """The opinions on the rows that were held out."""

    def taught(self, shares: Floats) -> Examples:
        """With the teachers' blended answers as targets. A real row's outcome still counts."""
        examples, real = self.examples, self.examples.real
        targets = examples.predicted(self.constant + _blend(self.opinions, shares))
        own = examples.weights[:real] * _OUTCOMES_SHARE
        weights = examples.weights * ((1 - _OUTCOMES_SHARE) * real / len(examples))
        weights[:real] += own
        targets[:, :real] += (examples.targets - targets[:, :real]) * (own / weights[:real])
        return replace(examples, targets=targets, weights=weights)


def prepare_lesson(
    sample: Sample, seen: Ints, held_out: Ints, effort: Effort, seed: int, pool: ThreadPool
) -> Lesson:
    """A forest, boosting and a linear model learn from the sample's rows at `seen`."""
    real, size = sample.examples.take(seen), max(effort.rows, len(seen))
    sources = seen[_sources(len(real.bins), len(seen), size, seed)]
    sources = np.hstack([sources, np.broadcast_to(held_out, (len(sources), len(held_out)))])
    bins = np.take_along_axis(sample.examples.bins, sources, axis=1)
    pairs = zip(sample.columns, sources, strict=True)
    table = EncodedTable([column[own] for column, own in pairs], sources.shape[1])
    constant = real.constant()[:, None]
    scores = _ensemble_scores(sample, sample.rows[seen], table, effort, seed, pool)
    opinions = np.array([*(scores - constant), linear_scores(real, sample.bins, bins)])
    padded = replace(real, bins=bins[:, :size].copy(), weights=np.resize(real.weights, size))
    return Lesson(padded, opinions[..., :size], constant, opinions[..., size:])


def teacher_shares(lessons: Sequence[Lesson], held_out: Examples) -> Floats:
    """Stacking: how far to trust each teacher, by the rows that they never saw.

    The shares need not sum to 1. On pure noise they fall toward 0, leaving nothing to copy.
    """
    opinions = np.concatenate([lesson.held_out for lesson in lessons], axis=2)
    constant = np.hstack([np.repeat(own.constant, own.held_out.shape[2], 1) for own in lessons])
    equal = np.full(len(opinions), 1 / len(opinions))
    noise = held_out.noise(held_out.predicted(constant + _blend(opinions, equal)))

    def objective(shares: Floats) -> tuple[float, Floats]:
        deviance, slopes = held_out.deviance_and_slopes(constant + _blend(opinions, shares))
        uneven, excess = shares - shares.mean(), shares.sum() - 1
        penalty = _TOWARD_EQUAL * float(np.square(uneven).sum()) + _TOWARD_ONE * excess**2
        gradient = (opinions * slopes).sum(axis=(1, 2)) / noise
        return deviance / noise + penalty, gradient + 2 * (
            _TOWARD_EQUAL * uneven + _TOWARD_ONE * excess
        )

    return minimised(objective, equal, least=0.0)


def _blend(opinions: Floats, shares: Floats) -> Floats:
    return np.asarray((opinions * shares[:, None, None]).sum(axis=0))


def _sources(features: int, rows: int, size: int, seed: int) -> Ints:
    """[feature, row] the real row that each value comes from. The real rows come first.

    Each other row is a real one, with some of its values swapped for those of a second.
    """
    random = np.random.default_rng(seed)
    own = np.arange(size, dtype=np.int32) % rows
    is_swapped = random.random((features, size), np.float32) < _SWAPPED
    is_swapped[:, :rows] = False
    return np.where(is_swapped, random.integers(rows, size=size, dtype=np.int32), own)


def _ensemble_scores(
    sample: Sample, rows: Ints, table: EncodedTable, effort: Effort, seed: int, pool: ThreadPool
) -> Floats:
    """[ensemble, output, row]. Neither is kept, so the limit on a model's size is not for them."""
    training, outputs = replace(sample.training, size_limit=NO_LIMIT), len(sample.examples.targets)
    rounds = max(effort.rounds // outputs, 5)  # a round grows a tree for each output
    forest = Parameters(
        algorithm="forest",
        n_estimators=effort.trees,
        min_samples_leaf=_FOREST_LEAF,
        random_state=seed,
    )
    boosting = Parameters(
        algorithm="boosting",
        n_estimators=rounds,
        learning_rate=min(_REACH / rounds, 0.7),
        max_leaf_nodes=8,
        random_state=seed,
    )
    ensembles = (
        grow_forest(training, forest, rows, pool),
        grow_boosting(training, boosting, rows, pool),
    )
    everything = np.arange(table.rows, dtype=np.int32)
    votes, sums = (PackedTrees(own).scores(table.addresses, everything).T for own in ensembles)
    if not training.classes:
        return sample.standardised(np.array([votes, sums]))
    odds = np.log(votes + _UNSEEN_VOTES / len(votes))  # a class with no vote is not impossible
    return np.array([odds if outputs > 1 else np.diff(odds, axis=0), sums])
