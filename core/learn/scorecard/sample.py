"""The training rows as a scorecard's learner reads them: in a fixed order, binned and scaled."""

import math

import numpy as np

from whytree.core.arrays import Bytes, Floats, Ints
from whytree.core.learn.folds import shuffle
from whytree.core.learn.scorecard.binning import column_bins
from whytree.core.learn.scorecard.examples import Examples
from whytree.core.learn.training_set import TrainingSet


class Sample:
    """Rows are ordered by their contents, so that no sum depends on the order of the input."""

    def __init__(self, training: TrainingSet, rows: Ints, seed: int, most: int) -> None:
        self.training, self.all_rows = training, rows[shuffle(training, rows, seed)[0]]
        self.rows = rows = self.all_rows[:: math.ceil(len(rows) / most)].copy()
        self.columns = [column[rows] for column in training.table.columns]
        self.bins = [column_bins(training.schema, *pair) for pair in enumerate(self.columns)]
        weights = np.ones(len(rows)) if training.weights is None else training.weights[rows]
        self.outcomes, self.mean, self.deviation = training.outcomes[rows], 0.0, 1.0
        if classes := training.classes:
            labels = np.arange(len(classes) == 2, len(classes))
            targets = (self.outcomes == labels[:, None]).astype(np.float64)
        else:
            centre = self.outcomes[0]  # so that a constant target has a deviation of exactly 0
            self.mean = float(centre + np.average(self.outcomes - centre, weights=weights))
            self.deviation = math.sqrt(
                np.average((self.outcomes - self.mean) ** 2, weights=weights)
            )
            targets = self.standardised(self.outcomes[None])
        bins = self.binned(rows)
        self.examples = Examples(bins, targets, weights / weights.mean(), len(rows), bool(classes))

    def __len__(self) -> int:
        return len(self.rows)

    def binned(self, rows: Ints) -> Bytes:
        """[feature, row] for any of the training rows."""
        pairs = zip(self.bins, self.training.table.columns, strict=True)
        return np.array([own.of(column[rows]) for own, column in pairs])

    def standardised(self, values: Floats) -> Floats:
        return (values - self.mean) / (self.deviation or 1.0)

    def loss(self, deviance: float) -> float:
        """A mean deviance as a log loss or a squared error, to the digits worth storing."""
        return float(f"{deviance * (0.5 if self.examples.is_logistic else self.deviation**2):.8g}")

    def places(self, rows: Ints) -> Ints:
        """Where these training rows are in the sample, in its order."""
        return np.flatnonzero(np.isin(self.rows, rows))
