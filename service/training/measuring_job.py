"""The measuring job. A version never changes, so the figures go to a new one that decides alike."""

from dataclasses import replace

import polars as pl

from whytree.core.model.model import Model
from whytree.core.report.measuring import measure_on
from whytree.core.report.summary import pack
from whytree.core.report.types import GivenTable
from whytree.core.thread_pool import ThreadPool
from whytree.service.datasets import store as datasets
from whytree.service.jobs.run import Finish, JobResult, Run
from whytree.service.log.audit_log import Locked
from whytree.service.monitoring.drift_baseline import build_baseline
from whytree.service.monitoring.groups import SMALLEST_NAMED_GROUP, group_histogram, monitored_rows
from whytree.service.registry import baselines, store
from whytree.service.registry.publishing import LIBRARY_VERSION, NewVersion, publish
from whytree.service.schemas.registry import Lineage
from whytree.service.schemas.training import MeasuringPlan, Promotion, Recipe, TrainingResult
from whytree.service.training.columns import read_by, renamed, with_labels
from whytree.service.training.later_tables import Readings, without_rare_spellings

NOT_PROMOTED = Promotion(promoted=False, code="not_requested", message="It is not promoted.")


def measure(run: Run) -> Finish:
    plan = MeasuringPlan(**run.job.request)
    recipe = plan.recipe

    run.stage("reading", 0.0, 0.3)
    with run.db.read() as conn:
        parent = store.find_version(conn, run.model, plan.parent)
        model, dataset = store.load_model(conn, parent), datasets.describe(conn, plan.dataset_id)
    names = recipe.target, *recipe.monitor, *filter(None, [recipe.weight])
    frame, readings = renamed(*datasets.load(run.db, dataset.id), names)
    model = _knowing(model, recipe, frame, readings)
    frame = read_by(model.inputs, frame, readings, recipe.target)
    frame = with_labels(frame, recipe.target, model.classes)

    run.stage("assessing", 0.3, 0.9)
    groups = [group_histogram(frame[n], recipe.monitor_groups.get(n)) for n in recipe.grouped]
    monitored, pool = monitored_rows(groups, frame, None), ThreadPool(None)
    report, summaries, table = measure_on(
        model, frame, plan.held_out, recipe.weight, monitored, pool
    )
    given = GivenTable(dataset_id=dataset.id, dataset_hash=dataset.hash)
    report = report.model_copy(update={"table": given})

    run.stage("publishing", 0.9, 1.0)
    baseline = build_baseline(model, table, pool, groups, report.positive_class, None)
    lineage = Lineage(
        origin="measurement",
        parent=plan.parent,
        author=run.job.actor,
        job_id=run.job.id,
        dataset_id=None,  # the rows that it learned from are still unknown
        dataset_hash=None,
        source=parent.source,
        library_version=LIBRARY_VERSION,
    )
    held_out = pack(summaries) if summaries else None
    new_version = NewVersion.of(model, lineage, recipe, report, report.notices, held_out)

    def finish(conn: Locked) -> JobResult:
        version = publish(conn, run.model, new_version)
        baselines.save(conn, run.model, version, baseline)
        result = TrainingResult(
            version=version,
            hash=new_version.hash,
            leaves=model.leaves,
            splits=model.splits,
            promotion=NOT_PROMOTED,
            warnings=report.warnings,
            notices=report.notices,
        )
        return JobResult(result.model_dump(mode="json"), version)

    return finish


def _knowing(model: Model, recipe: Recipe, frame: pl.DataFrame, readings: Readings) -> Model:
    """With the target's name, and with the monitored columns as ones that a row may hold."""
    schema = model.schema
    renamed_target = [recipe.target] * (recipe.target != model.target)
    new = [name for name in (*renamed_target, *recipe.monitor) if name not in schema.other_columns]
    written = [
        (name, without_rare_spellings(readings[name], frame[name], SMALLEST_NAMED_GROUP))
        for name in recipe.monitor
        if name in readings and name not in schema.readings
    ]
    schema = replace(
        schema,
        other_columns=(*schema.other_columns, *new),
        other_readings=(*schema.other_readings, *written),
    )
    return replace(model, schema=schema, target=recipe.target)
