"""A linear model under a ridge, as a teacher: trees are poor at weak, steady trends."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import ndtri

from whytree.core.arrays import Bytes, Floats
from whytree.core.learn.scorecard.binning import ColumnBins
from whytree.core.learn.scorecard.examples import Examples

_RIDGE = 8.0  # a prior of about a third in log odds for each coefficient
_MOST_EVALUATIONS = 50


def linear_scores(examples: Examples, columns: Sequence[ColumnBins], bins: Bytes) -> Floats:
    """[output, row] for the rows of `bins`, less the constant score. They begin with `examples`.

    A category and a missing value each have a coefficient. An ordered feature has one for the
    normal score of its rank, so that neither its units nor its outliers matter.
    """
    slots, amounts, width = [], [], 1
    for column, own in zip(columns, bins, strict=True):
        if column.edges is None:
            slot, amount = np.arange(column.size), np.ones(column.size)
        else:
            sizes = np.bincount(own[: len(examples)], minlength=column.size)[1:]
            ranks = (np.cumsum(sizes) - sizes / 2 + 0.5) / (sizes.sum() + 1)
            slot, amount = np.arange(column.size).clip(max=1), np.r_[1.0, ndtri(ranks) / 2]
        slots.append((width + slot)[own])
        amounts.append(amount[own])
        width += int(slot[-1]) + 1
    rows = bins.shape[1]
    cells = (
        np.column_stack([np.ones(rows), *amounts]),
        np.column_stack([np.zeros(rows, int), *slots]),
    )
    starts = np.arange(rows + 1) * (len(columns) + 1)
    design = sparse.csr_array((cells[0].ravel(), cells[1].ravel(), starts), (rows, width))
    known, constant = design[: len(examples)], examples.constant()[:, None]
    transposed = known.T

    def objective(flat: Floats) -> tuple[float, Floats]:
        coefficients = flat.reshape(width, -1)
        deviance, slopes = examples.deviance_and_slopes(constant + (known @ coefficients).T)
        gradient = transposed @ slopes.T + 2 * _RIDGE * coefficients
        return deviance + _RIDGE * float(np.square(flat).sum()), gradient.ravel()

    fitted = minimised(objective, np.zeros(width * len(constant)))
    return np.asarray((design @ fitted.reshape(width, -1)).T)


def minimised(
    objective: Callable[[Floats], tuple[float, Floats]], start: Floats, least: float = -np.inf
) -> Floats:
    """By truncated Newton, which unlike L-BFGS calls no BLAS and so starts no threads."""
    options = {"maxfun": _MOST_EVALUATIONS, "ftol": 1e-3}
    bounds = None if least == -np.inf else [(least, None)] * len(start)
    found = minimize(objective, start, method="TNC", jac=True, bounds=bounds, options=options)
    return np.asarray(found.x)
