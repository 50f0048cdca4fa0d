"""The training job. It runs in a worker: this is where the service loads the learner."""

from dataclasses import replace
from functools import partial

import polars as pl

from whytree.core.data.schema import Schema
from whytree.core.learn.learner import learn, with_candidates
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.report.assessment import assess
from whytree.service.datasets import store as datasets
from whytree.service.infra.limits import Limits
from whytree.service.jobs.run import Finish, JobResult, Run
from whytree.service.log import audit_log
from whytree.service.log.audit_log import Locked
from whytree.service.log.kinds import EventKind
from whytree.service.monitoring.drift_baseline import profile
from whytree.service.registry import aliases, baselines, promotion
from whytree.service.registry.publishing import LIBRARY_VERSION, NewVersion, publish, size_limit
from whytree.service.registry.store import LIVE, find_version, load_model
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.registry import Lineage
from whytree.service.schemas.training import Promotion, Recipe, TrainingPlan, TrainingResult
from whytree.service.training import checks
from whytree.service.training.columns import (
    as_ordered,
    read_by,
    respelled,
    with_categories,
    with_labels,
)
from whytree.service.training.outcome_rows import Extended, with_outcomes
from whytree.service.training.promotion_gate import Contest, judge


def train(run: Run) -> Finish:
    order = TrainingPlan(**run.job.request)
    recipe, params = order.recipe, Parameters.of(order.recipe.params)

    run.stage("reading", 0.0, 0.1)
    lineage = _lineage(run, order)
    frame = _dataset(run, order)
    recorded = _recorded_rows(run, frame, recipe, params) if recipe.include_outcomes else None
    frame = recorded.frame if recorded else frame
    training = _training_set(frame, recipe, params, run.limits)
    validation = None
    if recipe.validation_dataset_id is not None:
        validation = datasets.load_frame(run.db, recipe.validation_dataset_id)
        validation = respelled(read_by(training.schema, validation), [recipe.target])
        validation = with_labels(validation, recipe.target, training.classes)

    model = learn(training, params, recipe.policy, run.stage("growing", 0.1, 0.45))
    model = with_candidates(model, training, run.stage("surveying", 0.45, 0.55))
    progress = run.stage("assessing", 0.55, 0.95)
    assessment = assess(
        model, training, params, validation, progress, recipe.weight, order.compare_ensembles
    )

    run.stage("publishing", 0.95, 1.0)
    notices = list(assessment.report.notices)
    notices += recorded.notices if recorded else []
    monitored = [frame[name] for name in dict.fromkeys(recipe.monitor)]
    as_of = recorded.as_of if recorded else None
    baseline = profile(model, training, monitored, assessment.report.positive_class, as_of)
    draft = NewVersion.of(
        model, lineage, _by_name(recipe, model.schema), assessment.report, notices
    )
    contest = Contest(model, frame, validation, assessment.rows, assessment.answers, recipe.weight)
    verdict = _verdict(run, order, contest)

    def finish(conn: Locked) -> JobResult:
        version = publish(conn, run.model, draft)
        baselines.save(conn, run.model, version, baseline)
        if recorded:
            details = {"rows": recorded.added, "as_of": recorded.as_of}
            audit_log.append_event(
                conn, EventKind.OUTCOMES_INCLUDED, run.job.actor, details, run.model, version
            )
        result = TrainingResult(
            version=version,
            hash=draft.hash,
            leaves=model.leaves,
            outcome_rows=recorded.added if recorded else 0,
            promotion=_promote(conn, run, order, verdict, version, model.schema),
            notices=notices,
        )
        return JobResult(result.model_dump(mode="json"), version)

    return finish


def _lineage(run: Run, order: TrainingPlan) -> Lineage:
    with run.db.read() as conn:
        dataset = datasets.describe(conn, order.dataset_id)
    return Lineage(
        origin="training",
        parent=order.parent,
        author=run.job.actor,
        job_id=run.job.id,
        dataset_id=dataset.id,
        dataset_hash=dataset.hash,
        library_version=LIBRARY_VERSION,
    )


def _dataset(run: Run, order: TrainingPlan) -> pl.DataFrame:
    """Spelled like the parent's, so that the two versions' rules can be compared."""
    frame = as_ordered(datasets.load_frame(run.db, order.dataset_id), order)
    if order.parent is None:
        return frame
    with run.db.read() as conn:
        try:
            parent = find_version(conn, run.model, order.parent)
        except Problem:  # it was deleted while the job waited
            return frame
        return with_categories(frame, load_model(conn, parent).schema)


def _recorded_rows(run: Run, frame: pl.DataFrame, recipe: Recipe, params: Parameters) -> Extended:
    """The dataset alone settles the task, and which columns are inputs."""
    checks.check_columns(recipe, frame.columns)
    alone = _encoded(frame, recipe, params)
    task = "regression" if alone.classes is None else "classification"
    recipe, inputs = recipe.model_copy(update={"task": task}), alone.schema
    del alone
    with run.db.read() as conn:
        as_of = audit_log.head(conn).seq
    return with_outcomes(run.db, run.model, frame, recipe, inputs, as_of)


def _encoded(frame: pl.DataFrame, recipe: Recipe, params: Parameters) -> TrainingSet:
    return TrainingSet.from_frame(
        frame, recipe.target, params, recipe.task, recipe.not_features, recipe.weight
    )


def _training_set(
    frame: pl.DataFrame, recipe: Recipe, params: Parameters, limits: Limits
) -> TrainingSet:
    checks.check_frame(recipe, frame, limits)
    training = _encoded(frame, recipe, params)
    if training.classes is not None:
        checks.check_class_count(recipe.target, len(training.classes), limits)
    checks.check_categories(training.schema, limits)
    return replace(training, size_limit=size_limit(limits))


def _by_name(recipe: Recipe, schema: Schema) -> Recipe:
    """In the next dataset, a column's position may be another's."""
    if not (declared := recipe.params.get("categorical_features")):
        return recipe
    names = [schema.columns[item] if isinstance(item, int) else item for item in declared]
    return recipe.model_copy(update={"params": recipe.params | {"categorical_features": names}})


def _verdict(run: Run, order: TrainingPlan, contest: Contest) -> Promotion:
    """Whether the new version deserves to go live. `_promote` then sees whether it can."""
    if order.promote == "never":
        return Promotion(promoted=False, code="not_requested", message="promote was 'never'.")
    if order.promote == "always" or order.expected_live is None:
        return Promotion(promoted=True, code="requested", message="promote was 'always'.")
    return judge(run.db, run.model, order.expected_live, contest)


def _promote(
    conn: Locked,
    run: Run,
    order: TrainingPlan,
    verdict: Promotion,
    version: int,
    schema: Schema,
) -> Promotion:
    if version == 1:
        return Promotion(promoted=True, code="first_version", message="A first version goes live.")
    if not verdict.promoted:
        return verdict
    refused = partial(Promotion, promoted=False, judgement=verdict.judgement)
    if order.schedule_seq and aliases.rolled_back_since(conn, run.model, order.schedule_seq):
        message = "The model was rolled back. Save the schedule again to resume its promotions."
        return refused(code="promotions_paused", message=message)
    try:
        promotion.require_alias_at(conn, run.model, LIVE, order.expected_live)
        if not order.accept_new_inputs:
            promotion.require_known_inputs(conn, run.model, schema)
    except Problem as problem:
        return refused(code=problem.code, message=problem.detail)
    aliases.move(conn, run.model, LIVE, version, "job", run.job.actor, verdict.message)
    return verdict
