"""What must be said about a version before anyone promotes it, read from its report's figures."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import TYPE_CHECKING

from whytree.core.explain.figures import figure
from whytree.core.notices import Notice

if TYPE_CHECKING:
    from whytree.core.report.types import Report

_STANDARD_ERRORS = 2  # by which a model must beat the constant guess
_FREQUENT_FALLBACKS = _FREQUENT_REFUSALS = 0.05
_LEAST_FALL_IN_AUC, _LEAST_RISE_IN_RMSE = 0.02, 0.1

NO_SPLIT = Notice(
    "no_better_than_guess",
    "This model is no better than the constant guess: it gives every row the same answer.",
)


def warnings_of(report: "Report") -> Iterator[Notice]:
    if report.importances and not any(report.importances.values()):
        yield NO_SPLIT
    elif evidence := _evidence_of_guessing(report):
        message = f"This model is not measurably better than the constant guess: {evidence}."
        yield Notice("no_better_than_guess", message)
    if (rate := report.fallback_rate or 0) >= _FREQUENT_FALLBACKS:
        message = (
            f"This model often falls back: {rate:.0%} of held-out rows had a value that it has "
            "no answer for, or lacked one that a rule needs, and got the policy's on_fallback in "
            "place of a decision."
        )
        yield Notice("frequent_fallbacks", message)
    if (rate := _refused_share(report)) >= _FREQUENT_REFUSALS:
        message = (
            f"This model often refuses: {rate:.0%} of held-out rows had a value outside the "
            "policy's valid ranges. Check their spelling and units against the table."
        )
        yield Notice("frequent_refusals", message)
    if report.latest and (evidence := _evidence_of_ageing(report)):
        name = report.latest.feature
        message = (
            f"This model does worse on the latest rows by {name!r}: {evidence}. Expect the worse "
            f"figure in use. Train again with {name!r} as time, so that it is no feature."
        )
        yield Notice("worse_on_latest", message, name)


def _refused_share(report: "Report") -> float:
    """0 if the ranges have changed since they were measured."""
    figures = report.decision_figures
    if not figures or any(notice["code"] == "ranges_left_out" for notice in figures.notices):
        return 0.0
    return figures.refused_share or 0.0


def _evidence_of_guessing(report: "Report") -> str | None:
    """By ranking, for classes: log loss would condemn a good model that has class weights."""
    rows = f"on {report.rows:,} rows"
    if report.auc is not None:
        if report.auc - 0.5 <= _STANDARD_ERRORS * _auc_error(report, report.rows):
            return f"its AUC is {report.auc:.3f} {rows}, where guessing gives 0.5"
    elif report.rmse is not None and (guess := report.baseline.rmse):
        # By chance, a correlation has a standard error of 1 / sqrt(rows).
        explained = 1 - min(report.rmse / guess, 1) ** 2
        if explained * report.rows <= _STANDARD_ERRORS**2:
            own = figure(report.rmse, 4)
            return f"its RMSE is {own} {rows}, where guessing gives {figure(guess, 4)}"
    return None


def _evidence_of_ageing(report: "Report") -> str | None:
    """A fall that is large enough to matter, and above its standard error."""
    if (latest := report.latest) is None:
        return None
    if report.auc is not None and latest.auc is not None:
        if report.auc - latest.auc > max(_LEAST_FALL_IN_AUC, _auc_error(report, latest.rows)):
            return f"its AUC there is {latest.auc:.3f}, against {report.auc:.3f} in random folds"
    elif report.rmse is not None and latest.rmse is not None:
        margin = max(_LEAST_RISE_IN_RMSE, 1 / math.sqrt(latest.rows))
        if latest.rmse > report.rmse * (1 + margin):
            there, at_random = figure(latest.rmse, 4), figure(report.rmse, 4)
            return f"its RMSE there is {there}, against {at_random} in random folds"
    return None


def _auc_error(report: "Report", rows: int) -> float:
    """The standard error of a random ranking's AUC (Mann and Whitney), over so many rows."""
    shares = [each.rows / report.rows for each in report.per_class.values() if each.auc is not None]
    variance = fmean(1 / (12 * rows * share * (1 - share)) for share in shares)
    return math.sqrt(variance / max(len(shares) - 1, 1))
