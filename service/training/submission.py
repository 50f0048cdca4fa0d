"""Turns a request to train, edit, measure or compare into a job, or leaves nothing behind."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl
from sqlalchemy import Connection

from whytree.core.data.reading import Reading
from whytree.core.learn.parameters import Parameters
from whytree.core.model import kinds
from whytree.core.model.model import Model
from whytree.service.auth.caller import Caller
from whytree.service.datasets import reading
from whytree.service.datasets import store as datasets
from whytree.service.datasets.packing import kind_of
from whytree.service.datasets.reading.reader import renaming
from whytree.service.infra.database import Database
from whytree.service.infra.limits import Limits
from whytree.service.infra.weight import require_light
from whytree.service.jobs.queue import JobQueue, NewJob, Retry
from whytree.service.log import audit_log
from whytree.service.registry import listing
from whytree.service.registry import store as registry
from whytree.service.schemas.datasets import Dataset
from whytree.service.schemas.edits import EditRequest
from whytree.service.schemas.jobs import Job, JobKind
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.registry import ComparisonRequest, Version
from whytree.service.schemas.training import (
    MeasuringRequest,
    Recipe,
    RetrainingRequest,
    Rows,
    TrainingPlan,
    TrainingRequest,
)
from whytree.service.training import access, checks, edit_plans
from whytree.service.training.columns import as_planned, names_as_planned, spelled_like
from whytree.service.training.later_tables import combined
from whytree.service.training.measuring import measuring_plan

Request = TrainingRequest | RetrainingRequest

CELLS_CHECKED_AT_ONCE = 1_000_000  # a larger dataset is not loaded until its job runs
ABOUT_THE_DATA = (
    "categorical_features",
    "derive",
    "ignore",
    "keep_features",
    "monotone",
    "ordered",
    "range_margin",
    "class_weight",
    "random_state",
)


def live_plan(live: Version, changes: RetrainingRequest) -> TrainingPlan:
    """The live version's recipe and dataset, with the fields that were sent laid over them."""
    live = edit_plans.to_retrain(live, changes)
    if not (dataset_id := changes.dataset_id or live.dataset_id) and changes.rows is None:
        detail = f"Version {live.version} was trained elsewhere. Give a dataset_id or rows."
        raise Problem(422, "no_dataset", detail)
    changed = {
        name: getattr(changes, name)
        for name in changes.model_fields_set & Recipe.model_fields.keys()
    }
    changed["target"] = changes.target or live.target
    given = changes.with_formulas(changes.params)
    params = Parameters.of(_inherited(live.recipe.params, given) | given)
    if params.ordered:  # a new order for one column leaves the others theirs
        ordered = (Parameters.of(live.recipe.params).ordered or {}) | params.ordered
        params = params.model_copy(update={"ordered": ordered})
    changed["params"] = params.model_dump(mode="json", exclude_unset=True)
    # Another week's data must not turn a classifier into a regression.
    task = live.task if changed["target"] == live.target else None
    declared = {
        *(live.recipe.params.get("categorical_features") or ()),
        *(params.categorical_features or ()),
    }
    features = [item for item in live.features if item.is_feature]
    kinds = {item.name: item.type for item in features if item.name not in declared}
    others = live.target, live.recipe.weight, *live.recipe.not_features
    return TrainingPlan(
        dataset_id=dataset_id or "",
        recipe=live.recipe.model_copy(update={"task": task, **changed}),
        parent=live.version,
        inputs=[feature.name for feature in features],
        other_columns=list(dict.fromkeys(filter(None, others))),
        kinds={} if changes.accept_new_inputs else kinds,
        readings=live.readings,
        classes=[name for name in live.classes or () if task and isinstance(name, str)],
        may_lack=[] if "ignore" in changed else live.recipe.ignore,
        promote=changes.promote,
        accept_new_inputs=changes.accept_new_inputs,
        compare_ensembles=changes.compare_ensembles,
        expected_live=live.version,
    )


def _inherited(params: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """One kind of model's limits do not suit another."""
    before = params.get("algorithm", "cart")
    if kinds.kind_of(str(before)) == kinds.kind_of(str(changes.get("algorithm", before))):
        return params
    return {name: params[name] for name in ABOUT_THE_DATA if name in params}


def _fresh_plan(conn: Connection, model: str, request: TrainingRequest) -> TrainingPlan:
    recipe = request.model_dump(include=set(Recipe.model_fields), exclude_unset=True)
    recipe["params"] = request.with_formulas(recipe.get("params", {}))
    return TrainingPlan(
        dataset_id=request.dataset_id or "",  # for rows, until they are stored
        recipe=Recipe(**recipe),
        promote=request.promote,
        accept_new_inputs=request.accept_new_inputs,
        compare_ensembles=request.compare_ensembles,
        expected_live=registry.alias_target(conn, model, registry.LIVE),
    )


def _readings(base: pl.DataFrame, stored: Dataset, plan: TrainingPlan) -> dict[str, Reading]:
    """How rows that are added to a dataset are read: like its own, and like requests."""
    names = renaming(base.columns, {n: r.kind for n, r in plan.readings.items()})
    inherited = {
        name: plan.readings[known]
        for name, known in names.items()
        if plan.readings[known].kind == kind_of(base.schema[name])
    }
    return combined(stored.readings, inherited)


@dataclass(frozen=True)
class Submission:
    """One caller's request for a job on one model."""

    db: Database
    queue: JobQueue
    limits: Limits
    caller: Caller
    model: str
    retry_key: str | None

    def train(self, request: Request) -> Job:
        if request.promote != "never":
            self.caller.require("promote")
        retry = Retry.of(self.retry_key, request)
        if earlier := self._earlier(retry):
            return earlier
        with self.db.read() as conn:
            self.queue.require_room(conn)
            plan = self._plan(conn, request)
        if request.rows is None:
            return self._submit(self._checked_against_dataset(plan), retry)
        return self._submit_rows(plan, request.rows, retry)

    def edit(self, version: Version, model: Model, request: EditRequest) -> Job:
        retry = Retry.of(self.retry_key, request, version.version)
        if earlier := self._earlier(retry):
            return earlier
        with self.db.read() as conn:
            self.queue.require_room(conn)
            reading_alike = edit_plans.as_retraining(conn, version, model, request)
            plan = self._plan(conn, reading_alike, version)
        plan = self._checked_against_dataset(plan)
        return self._submit(plan.model_copy(update={"edit": request}), retry)

    def measure(self, ref: str, request: MeasuringRequest) -> Job:
        with self.db.read() as conn:
            version = listing.describe_version(conn, self.model, ref)
            dataset = datasets.describe(conn, request.dataset_id, self.caller)
        plan = measuring_plan(version, dataset, request).model_dump(mode="json")
        retry = Retry.of(self.retry_key, request, version.version)
        return self.queue.submit(NewJob("measure", plan, self.caller.name, self.model, retry))

    def compare(self, request: ComparisonRequest) -> Job:
        with self.db.read() as conn:
            access.require_known(conn, self.caller, self.model, request.dataset_id)
            settled = request.model_dump()
            for side in ("base", "candidate"):
                version = registry.find_version(conn, self.model, settled[side])
                access.require_inputs(
                    conn, self.caller, self.model, request.dataset_id, version.summary
                )
                settled[side] = version.version
        retry = Retry.of(self.retry_key, request)
        return self.queue.submit(NewJob("compare", settled, self.caller.name, self.model, retry))

    def _earlier(self, retry: Retry | None) -> Job | None:
        with self.db.read() as conn:
            earlier = self.queue.earlier(conn, self.caller.name, self.model, retry)
        if earlier:
            audit_log.check_writable(self.db)  # or a standby might not have the job yet
        return earlier

    def _plan(
        self, conn: Connection, request: Request, parent: Version | None = None
    ) -> TrainingPlan:
        for dataset_id in filter(None, (request.dataset_id, request.validation_dataset_id)):
            access.require_known(conn, self.caller, self.model, dataset_id)
        if isinstance(request, TrainingRequest):
            plan = _fresh_plan(conn, self.model, request)
        else:
            parent = parent or listing.describe_version(conn, self.model, registry.LIVE)
            plan = live_plan(parent, request)
        if plan.recipe.validation_dataset_id is not None:
            validation = datasets.describe(conn, plan.recipe.validation_dataset_id)
            checks.check_validation(plan, validation)
        return plan

    def _settled(self, plan: TrainingPlan, columns: list[str]) -> TrainingPlan:
        """The plan as it will run on a table with these columns."""
        plan = spelled_like(columns, plan)
        with self.db.read() as conn:
            return access.confined(conn, self.caller, self.model, plan, columns)

    def _checked_against_dataset(self, plan: TrainingPlan) -> TrainingPlan:
        with self.db.read() as conn:
            dataset = datasets.describe(conn, plan.dataset_id)
        names = [column.name for column in dataset.columns]
        plan = self._settled(plan, names)
        if dataset.rows * len(dataset.columns) <= CELLS_CHECKED_AT_ONCE:
            frame = as_planned(datasets.load_frame(self.db, dataset.id), plan)
            checks.check_frame(plan.recipe, frame, self.limits)
        else:
            checks.check_columns(plan.recipe, names_as_planned(names, plan))
        return plan

    def _submit_rows(self, plan: TrainingPlan, rows: Rows, retry: Retry | None) -> Job:
        owner = self.caller.name
        if plan.dataset_id:
            with self.db.read() as conn:
                stored = datasets.describe(conn, plan.dataset_id)
            require_light(stored.rows * len(stored.columns) <= CELLS_CHECKED_AT_ONCE)
            if self.caller.models is not None:  # adding a row must not be a way to read the rest
                owner = stored.created_by
            base = datasets.load_frame(self.db, plan.dataset_id)
            table = reading.append_rows(base, rows, self.limits, _readings(base, stored, plan))
            table = replace(table, readings=stored.readings)
        else:
            table = reading.frame_from_rows(rows, self.limits)
        plan = self._settled(plan, table.frame.columns)
        checks.check_frame(plan.recipe, as_planned(table.frame, plan), self.limits)
        dataset = datasets.save(self.db, table, self.caller.name, owner)
        try:
            job = self._submit(plan.model_copy(update={"dataset_id": dataset.id}), retry)
        except Problem:
            datasets.remove(self.db, dataset.id, self.caller.name)
            raise
        if job.request["dataset_id"] != dataset.id:  # a retry overtook us
            datasets.remove(self.db, dataset.id, self.caller.name)
        return job

    def _submit(self, plan: TrainingPlan, retry: Retry | None) -> Job:
        request = plan.model_dump(mode="json")
        kind: JobKind = "edit" if plan.edit else "train"
        return self.queue.submit(NewJob(kind, request, self.caller.name, self.model, retry))
