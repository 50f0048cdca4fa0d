"""A version's baseline for drift: how its training rows were distributed. A stored format."""

from pydantic import BaseModel
from sqlalchemy import Connection, insert, select

from whytree.core.data.features import Kind, Label
from whytree.service.registry.tables import baselines


class Histogram(BaseModel):
    """One column. It has `edges` if it is ordered, and else `categories`."""

    name: str
    kind: Kind
    has_time: bool = False
    edges: list[float] = []
    categories: list[Label] = []
    counts: list[int] = []
    """Training rows in each bin of values, and then the other, the missing and the unseen."""
    labels: list[str] = []
    """The names of groups that were given by hand."""
    members: list[int] = []
    """For those, the group of each category."""
    reference: int | None = None
    """The group that impact ratios compare with, if one was given."""


class TotalBins(BaseModel):
    """The training rows by a scorecard's total. Each edge is the lowest total of a later bin."""

    edges: list[int]
    counts: list[int]


class Baseline(BaseModel):
    features: list[Histogram]
    groups: list[Histogram]
    endings: dict[str, int]
    """The number of training rows whose path ends at each node of the unpruned tree."""
    totals: list[TotalBins] = []
    """For a scorecard with one total: an entry for each size that it can be pruned to."""
    positive_class: str | None
    outcomes_as_of: int | None
    """If training included outcomes, it had those up to this seq."""


def save(conn: Connection, model: str, version: int, baseline: Baseline) -> None:
    stored = baseline.model_dump(mode="json")
    conn.execute(insert(baselines).values(model=model, version=version, baseline=stored))


def load(conn: Connection, model: str, version: int) -> Baseline | None:
    """None for a published version that was given no table."""
    stored = conn.scalar(select(baselines.c.baseline).filter_by(model=model, version=version))
    return None if stored is None else Baseline(**stored)


def exists(conn: Connection, model: str, version: int) -> bool:
    return bool(conn.scalar(select(baselines.c.version).filter_by(model=model, version=version)))


def inherit(conn: Connection, model: str, parent: int | None, version: int) -> None:
    """A version made by pruning or by a change of policy has its parent's training rows."""
    if parent is not None and (baseline := load(conn, model, parent)):
        save(conn, model, version, baseline)


def outcomes_as_of(conn: Connection, model: str, version: int) -> int:
    """The version learned from no outcome after this seq."""
    baseline = load(conn, model, version)
    return (baseline.outcomes_as_of if baseline else None) or 0
