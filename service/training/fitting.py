"""The training job. It runs in a worker: this is where the service loads the learner."""

from dataclasses import replace
from functools import partial

import polars as pl

from whytree.core.data.reading import Reading
from whytree.core.data.schema import Schema
from whytree.core.learn.learner import learn, with_candidates
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.ensemble import Ensemble
from whytree.core.model.model import Model
from whytree.core.model.policy import Policy
from whytree.core.model.rules.inputs import policy_inputs
from whytree.core.report.assessment import assess
from whytree.core.report.summary import pack
from whytree.core.thread_pool import ThreadPool
from whytree.service.datasets import store as datasets
from whytree.service.datasets.packing import kind_of
from whytree.service.infra.limits import Limits
from whytree.service.jobs.run import Finish, JobResult, Run
from whytree.service.log import audit_log
from whytree.service.log.audit_log import Locked
from whytree.service.log.kinds import EventKind
from whytree.service.monitoring.drift_baseline import build_baseline
from whytree.service.monitoring.groups import SMALLEST_NAMED_GROUP, group_histogram, monitored_rows
from whytree.service.registry import aliases, baselines, promotion
from whytree.service.registry.publishing import LIBRARY_VERSION, NewVersion, publish, size_limit
from whytree.service.registry.store import LIVE, find_version, load_model
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.registry import Lineage
from whytree.service.schemas.training import Promotion, Recipe, TrainingPlan, TrainingResult
from whytree.service.training import checks
from whytree.service.training.columns import (
    as_planned,
    inherited_readings,
    planned_names,
    read_by,
    renamed,
    with_categories,
    with_labels,
)
from whytree.service.training.editing import Editing
from whytree.service.training.later_tables import (
    Readings,
    check_alike,
    check_target,
    combined,
    with_reading,
    with_spellings,
    without_rare_spellings,
)
from whytree.service.training.outcome_rows import ExtendedFrame, with_outcomes
from whytree.service.training.promotion_gate import Challenger, decide_promotion


def train(run: Run) -> Finish:
    plan = TrainingPlan(**run.job.request)
    recipe, params = plan.recipe, Parameters.of(plan.recipe.params)

    run.stage("reading", 0.0, 0.1)
    lineage, editing = _lineage(run, plan), Editing.of(run, plan)
    frame, readings = _dataset(run, plan)
    extended = (
        _with_outcome_rows(run, frame, readings, recipe, params, editing)
        if recipe.include_outcomes
        else None
    )
    frame = extended.frame if extended else frame
    training = _training_set(frame, recipe, params, run.limits)
    for name, own in readings.items():  # the model keeps them for good, and hands them on
        is_monitored = name in recipe.monitor and name not in training.schema.positions
        fewest_rows = SMALLEST_NAMED_GROUP if is_monitored else 1
        readings[name] = without_rare_spellings(own, frame[name], fewest_rows)
    training = replace(training, schema=_with_readings(training.schema, readings, recipe))
    training = editing.rows(training, frame) if editing else training
    validation = None
    if recipe.validation_dataset_id is not None:
        validation, written = datasets.load(run.db, recipe.validation_dataset_id)
        if training.classes is None:
            mean = float(training.outcomes.mean())
            check_target(validation, written, training.schema, recipe.target, mean)
        inputs = policy_inputs(recipe.policy or Policy(), training.schema)
        validation = read_by(inputs, validation, written, recipe.target)
        validation = with_labels(validation, recipe.target, training.classes)

    if editing:
        progress = run.stage("editing", 0.1, 0.45)
        model, training, params, recipe = editing.apply(training, recipe, progress)
    else:
        model = learn(training, params, recipe.policy, run.stage("growing", 0.1, 0.45))
    model = with_candidates(model, training, run.stage("surveying", 0.45, 0.55))
    progress = run.stage("assessing", 0.55, 0.95)
    groups = [
        group_histogram(frame[name][training.source_rows], recipe.monitor_groups.get(name))
        for name in recipe.grouped
    ]
    options = recipe.weight, plan.compare_ensembles, monitored_rows(groups, frame, validation)
    assessment = assess(
        model, training, params, validation, progress, *options, with_subtrees=not editing
    )
    assessment = editing.beside_parent(assessment, training) if editing else assessment

    run.stage("publishing", 0.95, 1.0)
    notices = list(assessment.report.notices)
    notices += extended.notices if extended else []
    as_of = extended.as_of if extended else None
    rows = training.table, ThreadPool(training.n_jobs)
    baseline = build_baseline(model, *rows, groups, assessment.report.positive_class, as_of)
    held_out = pack(assessment.summaries) if assessment.summaries else None
    new_version = NewVersion.of(
        model, lineage, _by_name(recipe, model.schema), assessment.report, notices, held_out
    )
    measured_on = validation if assessment.report.method == "validation" else None
    challenger = Challenger(model, training, params, frame, measured_on, assessment, recipe.weight)
    verdict = promotion_verdict(run, plan, challenger)

    def finish(conn: Locked) -> JobResult:
        version = publish(conn, run.model, new_version)
        baselines.save(conn, run.model, version, baseline)
        if extended:
            details = {"rows": extended.added, "as_of": extended.as_of}
            audit_log.append_event(
                conn, EventKind.OUTCOMES_INCLUDED, run.job.actor, details, run.model, version
            )
        result = TrainingResult(
            version=version,
            hash=new_version.hash,
            leaves=model.leaves,
            splits=model.splits,
            outcome_rows=extended.added if extended else 0,
            promotion=_promote(conn, run, plan, verdict, version, model.inputs),
            warnings=assessment.report.warnings,
            notices=notices,
        )
        return JobResult(result.model_dump(mode="json"), version)

    return finish


def _lineage(run: Run, plan: TrainingPlan) -> Lineage:
    with run.db.read() as conn:
        dataset = datasets.describe(conn, plan.dataset_id)
    return Lineage(
        origin="edit" if plan.edit else "training",
        parent=plan.parent,
        author=run.job.actor,
        job_id=run.job.id,
        dataset_id=dataset.id,
        dataset_hash=dataset.hash,
        library_version=LIBRARY_VERSION,
    )


def _dataset(run: Run, plan: TrainingPlan) -> tuple[pl.DataFrame, dict[str, Reading]]:
    """With categories spelled as in the parent version, so that their rules can be compared."""
    uploaded, own = renamed(*datasets.load(run.db, plan.dataset_id), planned_names(plan))
    frame = as_planned(uploaded, plan)
    readings = combined(own, inherited_readings(uploaded, plan))
    readings = {n: r for n, r in readings.items() if r.kind == kind_of(frame.schema[n])}
    if (model := _parent(run, plan)) is None:
        return frame, readings
    parent = model.schema
    if not plan.accept_new_inputs:
        check_alike(uploaded, own, parent, plan.recipe.target)
        if model.classes is None and model.target == plan.recipe.target:
            check_target(uploaded, own, parent, model.target, _mean_target(model))
    frame = with_categories(frame, parent)
    for name in (*parent.input_names, plan.recipe.target):
        if uploaded.schema.get(name) == frame.schema.get(name) == pl.String and (
            spelled := with_spellings(readings.get(name), uploaded[name], frame[name])
        ):
            readings[name] = spelled
    return frame, readings


def _mean_target(model: Model) -> float:
    start = model.learned.start[0] if isinstance(model.learned, Ensemble) else 0.0
    return start + float(model.grown_trees[0].value[0, 0])


def _parent(run: Run, plan: TrainingPlan) -> Model | None:
    if plan.parent is None:
        return None
    with run.db.read() as conn:
        try:
            parent = find_version(conn, run.model, plan.parent)
        except Problem:  # it was deleted while the job waited
            return None
        return load_model(conn, parent)


def _with_readings(schema: Schema, readings: Readings, recipe: Recipe) -> Schema:
    features = tuple(with_reading(f, readings.get(f.name)) for f in schema.features)
    read = {recipe.target, *recipe.monitor, *(recipe.policy.named_inputs if recipe.policy else ())}
    others = sorted((read & readings.keys()) - schema.positions.keys())
    return replace(
        schema, features=features, other_readings=tuple((n, readings[n]) for n in others)
    )


def _with_outcome_rows(
    run: Run,
    frame: pl.DataFrame,
    readings: Readings,
    recipe: Recipe,
    params: Parameters,
    editing: Editing | None,
) -> ExtendedFrame:
    """Append the rows with outcomes. The dataset alone decides the task and the inputs."""
    checks.check_columns(recipe, frame.columns)
    alone = _encoded(frame, recipe, params)
    task = "regression" if alone.classes is None else "classification"
    group = alone.groups.name if alone.groups else None  # so that a repeating id is read too
    recipe, inputs = (
        recipe.model_copy(update={"task": task, "group": group}),
        _with_readings(alone.schema, readings, recipe),
    )
    del alone
    with run.db.read() as conn:
        as_of = editing.outcomes_as_of if editing else audit_log.head(conn).seq
    return with_outcomes(run.db, run.model, frame, recipe, inputs, as_of)


def _encoded(frame: pl.DataFrame, recipe: Recipe, params: Parameters) -> TrainingSet:
    return TrainingSet.from_frame(
        frame,
        recipe.target,
        params,
        recipe.task,
        recipe.not_features,
        recipe.weight,
        recipe.time,
        recipe.group,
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
    """Name the `categorical_features` given by position, as a later dataset's order may differ."""
    if not (declared := recipe.params.get("categorical_features")):
        return recipe
    names = [schema.columns[item] if isinstance(item, int) else item for item in declared]
    return recipe.model_copy(update={"params": recipe.params | {"categorical_features": names}})


def promotion_verdict(run: Run, plan: TrainingPlan, challenger: Challenger) -> Promotion:
    """Whether the new version deserves to go live. `_promote` then sees whether it can."""
    if plan.promote == "never":
        return Promotion(promoted=False, code="not_requested", message="promote was 'never'.")
    if plan.promote == "always" or plan.expected_live is None:
        return Promotion(promoted=True, code="requested", message="promote was 'always'.")
    return decide_promotion(run.db, run.model, plan.expected_live, challenger)


def _promote(
    conn: Locked,
    run: Run,
    plan: TrainingPlan,
    verdict: Promotion,
    version: int,
    schema: Schema,
) -> Promotion:
    if version == 1:
        return Promotion(promoted=True, code="first_version", message="A first version goes live.")
    if not verdict.promoted:
        return verdict
    refused = partial(Promotion, promoted=False, judgement=verdict.judgement)
    if plan.schedule_seq and aliases.rolled_back_since(conn, run.model, plan.schedule_seq):
        message = "The model was rolled back. Save the schedule again to resume its promotions."
        return refused(code="promotions_paused", message=message)
    try:
        promotion.require_alias_at(conn, run.model, LIVE, plan.expected_live)
        if not plan.accept_new_inputs:
            promotion.require_known_inputs(conn, run.model, schema)
        aliases.move(conn, run.model, LIVE, version, "job", run.job.actor, verdict.message)
    except Problem as problem:
        return refused(code=problem.code, message=problem.detail)
    return verdict
