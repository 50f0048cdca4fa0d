"""The report of a model that was fitted elsewhere, from its answers on a table that it is given."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from whytree.core.data.encoding import EncodedTable
from whytree.core.explain.notices import with_explanation_notices
from whytree.core.model.model import Model
from whytree.core.report.decision_figures import decision_figures
from whytree.core.report.figures import constant_guess, figures_of
from whytree.core.report.held_out import measurable, validate
from whytree.core.report.summarising import Measured, summaries_of
from whytree.core.report.summary import Monitored, Summary
from whytree.core.report.types import Report
from whytree.core.thread_pool import ThreadPool

_HELD_OUT = (
    "Whoever gave the table states that they neither trained nor tuned it, which whytree cannot "
    "check."
)
_MAYBE_SEEN = (
    "It may have been trained on them, and then these figures are optimistic: far too good, for a "
    "forest or boosting. Rows that it never saw give honest ones."
)


class Measurement(NamedTuple):
    report: Report
    summaries: dict[int | None, Summary]
    table: EncodedTable
    """The features of the rows that were measured."""


def measure_on(
    model: Model,
    frame: pl.DataFrame,
    is_held_out: bool,
    weight: str | None,
    monitored: Sequence[Monitored],
    pool: ThreadPool,
) -> Measurement:
    policy, model = model.effective_policy, measurable(model, frame.columns)
    answers, new_classes, _, notices, table = validate(model, frame, weight, pool)
    guess = constant_guess(model.classes, answers.outcomes, answers.weights)
    figures = figures_of(model, answers, new_classes, guess)
    measured = Measured(table, np.arange(table.rows))
    groups = [(grouping, of_rows) for grouping, of_rows, _ in monitored]
    about = new_classes, groups, figures.get("positive_class"), not is_held_out, False
    summaries = summaries_of(model, answers, measured, *about, pool)
    summary, caveat = summaries.get(None), _HELD_OUT if is_held_out else _MAYBE_SEEN
    report = Report(
        task="regression" if model.classes is None else "classification",
        method="given_table",
        description=f"This model was fitted elsewhere, and answered {table.rows:,} rows. {caveat}",
        optimistic=not is_held_out,
        rows=table.rows,
        importances=model.importances,
        notices=with_explanation_notices(model, notices),
        decision_figures=summary and decision_figures(summary, policy),
        **figures,
    )
    return Measurement(report, summaries, table)
