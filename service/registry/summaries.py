"""A version's held-out summaries. They are outside its hash; its description has their digest."""

from sqlalchemy import Connection, select

from whytree.core.model.model import Model
from whytree.core.model.policy import Policy
from whytree.core.report.cutoffs import cutoffs
from whytree.core.report.decision_types import Cutoffs, Targets
from whytree.core.report.summary import Summary, unpack
from whytree.service.registry import store
from whytree.service.registry.tables import held_out_summaries
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.registry import Metrics, TuningFigures, Version


def packed(conn: Connection, version: Version) -> bytes | None:
    if version.held_out_digest is None:
        return None
    key = {"model": version.model, "version": version.version}
    content: bytes = conn.scalar(select(held_out_summaries.c.content).filter_by(**key)) or b""
    if store.digest_of(content) != version.held_out_digest:
        detail = f"The held-out scores of version {version.version} were altered in the database."
        raise Problem(409, "model_altered", f"{detail} Restore a backup.")
    return content


def summary_for(content: bytes | None, metrics: Metrics, leaves: int) -> Summary | None:
    """A tree that was pruned by hand has the summary of its size."""
    size = leaves if isinstance(metrics, TuningFigures) else None
    return unpack(content, size) if content else None


def cutoffs_of(conn: Connection, version: Version, model: Model, targets: Targets) -> Cutoffs:
    summary = summary_for(packed(conn, version), version.metrics, version.leaves)
    if summary is None:
        raise Problem(409, "no_held_out_scores", version.why_no_figures)
    return cutoffs(summary, version.policy or Policy(), targets, model)
