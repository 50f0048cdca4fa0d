"""The comparison job: on which rows of a dataset do two versions decide differently?"""

from collections import Counter

import numpy as np
import polars as pl

from whytree.core.arrays import Array
from whytree.core.model.model import Model
from whytree.core.predict.table import score
from whytree.service.datasets import store as datasets
from whytree.service.jobs.run import Finish, JobResult, Run
from whytree.service.registry import store as registry
from whytree.service.schemas.registry import (
    ChangedDecisions,
    ChangedRow,
    ComparisonRequest,
    Transition,
)
from whytree.service.training.columns import read_by
from whytree.service.training.later_tables import Readings


def compare(run: Run) -> Finish:
    request = ComparisonRequest(**run.job.request)
    run.stage("reading", 0.0, 0.3)
    with run.db.read() as conn:
        base, candidate = (
            registry.load_model(conn, registry.find_version(conn, run.model, ref))
            for ref in (request.base, request.candidate)
        )
    frame, readings = datasets.load(run.db, request.dataset_id)

    run.stage("scoring", 0.3, 1.0)
    before, after = (_actions(model, frame, readings) for model in (base, candidate))
    changed = np.flatnonzero(before != after)
    remaining = changed[changed >= request.first_row]
    listed, unlisted = remaining[: request.limit].tolist(), remaining[request.limit :]
    commonest = Counter(zip(before[changed], after[changed], strict=True)).most_common(100)
    result = ChangedDecisions(
        rows=len(frame),
        changed=len(changed),
        transitions=[Transition(base=b, candidate=c, rows=n) for (b, c), n in commonest],
        changed_rows=[ChangedRow(row=at, base=before[at], candidate=after[at]) for at in listed],
        next_row=int(unlisted[0]) if len(unlisted) else None,
    )
    return lambda _conn: JobResult(result.model_dump(mode="json"))


def _actions(model: Model, frame: pl.DataFrame, readings: Readings) -> Array:
    """Each row's decision. A regression without bands has none, so its prediction stands in.

    A row that its valid ranges refuse has None.
    """
    scores = score(model, read_by(model.inputs, frame, readings), strict=False)
    decisions = scores.decisions
    if model.classes is None:
        undecided = np.equal(decisions, np.array(None)) & ~scores.refused
        decisions[undecided] = scores.values[undecided]
    return decisions
