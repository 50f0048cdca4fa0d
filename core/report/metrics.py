"""The figures of a report, from held-out answers."""

from collections.abc import Sequence

import numpy as np
from sklearn import metrics

from whytree.core.arrays import Floats, Ints
from whytree.core.data.features import tidy
from whytree.core.learn.losses import LEAST_PROBABILITY
from whytree.core.report.held_out import Answers
from whytree.core.report.types import CalibrationBin, ClassQuality, Quality

_BIN_EDGES = np.arange(11) / 10


def regression_quality(answers: Answers) -> Quality:
    pair, weights = (answers.outcomes, answers.values), answers.weights
    varies = np.ptp(answers.outcomes) > 0
    return Quality(
        r2=metrics.r2_score(*pair, sample_weight=weights) if varies else None,
        rmse=metrics.root_mean_squared_error(*pair, sample_weight=weights),
        mae=metrics.mean_absolute_error(*pair, sample_weight=weights),
    )


class ClassFigures:
    """`picked` is each row's predicted class, and `positive` the one that counts, out of two."""

    def __init__(
        self, answers: Answers, picked: Ints, names: Sequence[str], positive: int | None
    ) -> None:
        self._answers, self._picked, self._names, self._positive = answers, picked, names, positive
        self._values = np.pad(answers.values, ((0, 0), (0, len(names) - answers.values.shape[1])))
        self._folds = [np.flatnonzero(answers.fold == fold) for fold in np.unique(answers.fold)]
        self.per_class = self._per_class()
        self.calibration = self._calibration()

    @property
    def quality(self) -> Quality:
        outcomes, weights = self._answers.outcomes, self._answers.weights
        present = [figures for figures in self.per_class.values() if figures.rows]
        counted = present
        if self._positive is not None:
            counted = [self.per_class[self._names[self._positive]]]
        given_to_truth = self._values[np.arange(len(outcomes)), outcomes]
        surprise = -np.log(np.maximum(given_to_truth, LEAST_PROBABILITY))
        return Quality(
            accuracy=np.average(outcomes == self._picked, weights=weights),
            precision=_mean([figures.precision for figures in counted]),
            recall=_mean([figures.recall for figures in counted]),
            f1=_mean([figures.f1 for figures in counted]),
            auc=_mean([figures.auc for figures in present]),
            log_loss=np.average(surprise, weights=weights),
            calibration_error=sum(
                part.share * abs(part.predicted - part.observed) for part in self.calibration
            ),
        )

    @property
    def confusion_matrix(self) -> dict[str, dict[str, int | float]]:
        answers, names = self._answers, self._names
        cells = np.zeros((len(names), len(names)))
        np.add.at(cells, (answers.outcomes, self._picked), answers.weights / answers.weights.mean())
        return {
            actual: dict(zip(names, map(tidy, row), strict=True))
            for actual, row in zip(names, cells.tolist(), strict=True)
        }

    def _per_class(self) -> dict[str, ClassQuality]:
        outcomes, count = self._answers.outcomes, len(self._names)
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            outcomes,
            self._picked,
            labels=np.arange(count),
            sample_weight=self._answers.weights,
            zero_division=0.0,
        )
        rows = np.bincount(outcomes, minlength=count).tolist()
        return {
            name: ClassQuality(
                rows=rows[at],
                precision=precision[at],
                recall=recall[at] if rows[at] else None,
                f1=f1[at],
                auc=self._auc(at),
            )
            for at, name in enumerate(self._names)
        }

    def _auc(self, of_class: int) -> float | None:
        """Rows are ranked only against others of their fold.

        A fold that is rich in a class was answered by a tree that saw less of it, so ranking
        across folds would count against the model, and most of all for a rare class.
        """
        won = pairs = 0.0
        for rows in self._folds:
            is_member = self._answers.outcomes[rows] == of_class
            weights, values = self._answers.weights[rows], self._values[rows, of_class]
            if own_pairs := float(weights[is_member].sum() * weights[~is_member].sum()):
                auc = 0.5
                if np.ptp(values):
                    auc = metrics.roc_auc_score(is_member, values, sample_weight=weights)
                won, pairs = won + auc * own_pairs, pairs + own_pairs
        return won / pairs if pairs else None

    def _calibration(self) -> list[CalibrationBin]:
        outcomes, weights = self._answers.outcomes, self._answers.weights
        claimed = self._picked if self._positive is None else self._positive
        predicted: Floats = self._values[np.arange(len(outcomes)), claimed]
        bins, came_true = np.searchsorted(_BIN_EDGES[1:-1], predicted), outcomes == claimed
        members = {at: bins == at for at in np.unique(bins)}
        return [
            CalibrationBin(
                low=_BIN_EDGES[at],
                high=_BIN_EDGES[at + 1],
                rows=int(rows.sum()),
                share=weights[rows].sum() / weights.sum(),
                predicted=np.average(predicted[rows], weights=weights[rows]),
                observed=np.average(came_true[rows], weights=weights[rows]),
            )
            for at, rows in members.items()
        ]


def decision_shares(answers: Answers) -> dict[str, float]:
    """A regression without bands makes no decision, so its shares can sum to less than 1."""
    weights, decisions = answers.weights, answers.decisions
    names = sorted(set(decisions.tolist()) - {None})
    return {name: float(weights[decisions == name].sum() / weights.sum()) for name in names}


def _mean(figures: Sequence[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return sum(known) / len(known) if known else None
