"""The demo's credit table, and a model of it that is trained once for all tests."""

from functools import cache
from importlib.resources import files

import polars as pl

from whytree.core.learn.parameters import Parameters
from whytree.core.model.policy import Policy
from whytree.core.report.types import Report
from whytree.service.log import audit_log
from whytree.service.registry.publishing import LIBRARY_VERSION, NewVersion, publish
from whytree.service.schemas.registry import Lineage
from whytree.service.schemas.training import EXAMPLE_POLICY, Recipe

CSV = (files("whytree.service.cli") / "demo_data" / "credit-g.csv").read_bytes()
FRAME = pl.read_csv(CSV)
ROWS = FRAME.drop("class").to_dicts()
POLICY = EXAMPLE_POLICY  # approve up to 0.2, review up to 0.5, else decline


@cache
def credit_model(**params):
    from whytree.core.learn.learner import learn
    from whytree.core.learn.training_set import TrainingSet

    parameters = Parameters(**params)
    return learn(TrainingSet.from_frame(FRAME, "class", parameters), parameters, Policy(**POLICY))


def publish_model(db, model=None, name="credit"):
    """Store a model as the next version, without a job. A first version goes live."""
    model = model or credit_model()
    lineage = Lineage(
        origin="training",
        parent=None,
        author="tests",
        job_id=None,
        dataset_id="none",
        dataset_hash="none",
        library_version=LIBRARY_VERSION,
    )
    task = "classification" if model.classes else "regression"
    report = Report(task=task, method="none", description="", rows=0, importances={}, notices=[])
    new_version = NewVersion.of(
        model, lineage, Recipe(target=model.target, policy=model.policy), report, []
    )
    with audit_log.change(db) as conn:
        return publish(conn, name, new_version)
