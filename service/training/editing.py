"""The steps in which an edit job differs from a training job."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from whytree.core.learn.editing import editor
from whytree.core.learn.parameters import Parameters
from whytree.core.learn.training_set import TrainingSet
from whytree.core.model.model import Model
from whytree.core.notices import Notice
from whytree.core.report.assessment import Assessment, assess
from whytree.core.report.types import Quality
from whytree.service.jobs.run import Run
from whytree.service.registry import baselines
from whytree.service.registry.store import find_version, load_model
from whytree.service.schemas.edits import EditRequest, MadeEdit
from whytree.service.schemas.training import Recipe, TrainingPlan


@dataclass(frozen=True)
class Editing:
    request: EditRequest
    author: str
    version: int
    parent: Model
    outcomes_as_of: int
    """The parent learned from the outcomes up to this seq, and so must its edit."""

    @classmethod
    def of(cls, run: Run, plan: TrainingPlan) -> Self | None:
        if plan.edit is None or plan.parent is None:
            return None
        with run.db.read() as conn:
            parent = load_model(conn, find_version(conn, run.model, plan.parent))
            as_of = baselines.outcomes_as_of(conn, run.model, plan.parent)
        return cls(plan.edit, run.job.actor, plan.parent, parent, as_of)

    def rows(self, training: TrainingSet, frame: pl.DataFrame) -> TrainingSet:
        """In the parent's codes. They are its own rows, but for recorded ones that were erased."""
        training = editor.as_read_by(self.parent, training, frame[training.source_rows])
        if editor.was_grown_on(self.parent, training):
            return training
        lost = round(self.parent.tree.samples[0]) - len(training)
        if not (self.outcomes_as_of and lost > 0):
            raise editor.other_rows()
        message = (
            f"{lost:,} of the recorded rows that version {self.version} learned from are no "
            "longer on record, so every node was counted without them."
        )
        return replace(training, notices=[*training.notices, Notice("rows_erased", message)])

    def apply(
        self, training: TrainingSet, recipe: Recipe, progress: Callable[[float], None]
    ) -> tuple[Model, TrainingSet, Parameters, Recipe]:
        """The model, the rows with its notices, the parameters to measure it by, and its recipe."""
        model, edits, notices = editor.edit_tree(
            self.parent, training, self.request.edits, progress
        )
        about = {"version": self.version, "author": self.author, "reason": self.request.reason}
        made = [
            MadeEdit.model_validate(dict(edit) | about | {"text": text}) for edit, text in edits
        ]
        params = recipe.params | {"fixed_splits": model.params["fixed_splits"]}
        return (
            model,
            replace(training, notices=training.notices + notices),
            editor.with_every_split_fixed(model, training.n_jobs),
            recipe.model_copy(update={"params": params, "edits": recipe.edits + made}),
        )

    def beside_parent(self, assessment: Assessment, training: TrainingSet) -> Assessment:
        """The parent's own report is not flattered alike, so it would make any edit look good."""
        if not assessment.report.optimistic:
            return assessment
        params = editor.with_every_split_fixed(self.parent, training.n_jobs)
        before = Quality(**dict(assess(self.parent, training, params).report))
        report = assessment.report.model_copy(update={"before_edit": before})
        return assessment._replace(report=report)
