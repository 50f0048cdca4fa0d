"""Wire types for training, retraining and schedules."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, field_validator, model_validator

from whytree.core.data.features import Kind
from whytree.core.data.features import Label as ClassLabel
from whytree.core.data.formulas import inputs_named
from whytree.core.data.reading import Reading
from whytree.core.learn.parameters import Formulas, Parameters
from whytree.core.model.policy import Policy
from whytree.core.notices import Notice
from whytree.service.schemas.common import Label, RequestBody, example
from whytree.service.schemas.cron import next_run, time_zone
from whytree.service.schemas.edits import EditRequest, MadeEdit

Task = Literal["classification", "regression"]
Promote = Literal["never", "always", "if_better"]
Loss = Literal["log_loss", "squared_error", "cost"]
Rows = Annotated[list[dict[str, Any]], Field(min_length=1, fail_fast=True)]

EXAMPLE_POLICY: dict[str, Any] = {
    "adverse_class": "bad",
    "bands": [
        {"up_to": 0.2, "decision": "approve"},
        {"up_to": 0.5, "decision": "review"},
        {"decision": "decline"},
    ],
}
EXAMPLE_ID = "01943c5e-7b1a-7c3e-9a41-5f0c2d8e6b17"


def _explained(given: Any) -> Any:
    """`Parameters.of` says what is wrong in one sentence, and suggests the name that was meant."""
    return Parameters.of(given) if isinstance(given, dict) else given


class GivenGroups(RequestBody):
    """The groups of one column, by hand. With neither `cuts` nor `values`, training finds them."""

    cuts: list[float | Label] | None = Field(
        None, max_length=49, description="Each starts a group.", examples=[[62]]
    )
    values: dict[Label, Annotated[list[ClassLabel], Field(max_length=1000)]] | None = Field(
        None, max_length=50, description="{group: its values}."
    )
    reference: ClassLabel | None = Field(
        None, description="The group that impact ratios compare with. By default the most favoured."
    )

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if self.cuts and self.values:
            raise ValueError("give cuts or values, not both")
        return self


class Recipe(BaseModel):
    """How to get from a table to a model. A version keeps its own, and retraining reuses it."""

    target: str
    task: Task | None = None
    params: dict[str, Any] = Field({}, description="Only those that were given.")
    ignore: list[str] = []
    monitor: list[str] = []
    monitor_groups: dict[str, GivenGroups] = {}
    weight: str | None = None
    time: str | None = None
    group: str | None = None
    validation_dataset_id: str | None = None
    policy: Policy | None = None
    include_outcomes: bool = False
    edits: list[MadeEdit] = Field([], description="What `params.fixed_splits` came from.")

    @property
    def not_features(self) -> list[str]:
        """Beside the target and the weight."""
        return [*self.ignore, *self.monitor, *filter(None, (self.time, self.group))]

    @property
    def grouped(self) -> list[str]:
        """The columns that have figures by group. One that is not in `monitor` is a feature."""
        return list(dict.fromkeys([*self.monitor, *self.monitor_groups]))

    @property
    def operands(self) -> set[str]:
        """The columns that formulas read. They are inputs, even if they are ignored."""
        return inputs_named(self.params.get("derive"))

    @property
    def not_inputs(self) -> set[str]:
        return set(self.not_features) - self.operands


class _Training(RequestBody):
    bulk = ("rows",)

    dataset_id: Label | None = None
    rows: Rows | None = Field(None, description="Rows to train on, stored as a dataset.")
    task: Task | None = Field(None, description="By default the target column decides.")
    ignore: list[str] = Field([], description="Columns that are not to be features.")
    monitor: list[str] = Field(
        [], max_length=20, description="Columns that are never split on, for figures by group."
    )
    monitor_groups: dict[str, GivenGroups] = Field(
        {},
        max_length=20,
        description="Groups given by hand, for a monitored column or for a feature.",
        examples=[{"age": {"cuts": [62]}}],
    )
    weight: str | None = Field(None, description="A column of row weights.")
    time: str | None = Field(
        None,
        description="A column that orders the rows: the past trains, and what follows measures.",
    )
    group: str | None = Field(
        None, description="A column, such as a customer's id, whose rows must share a fold."
    )
    derive: Formulas | None = Field(
        None,
        description="Features to compute from the columns. Callers send only those columns.",
        examples=[{"dti": "debt / income"}],
    )
    validation_dataset_id: Label | None = Field(None, description="Measure on this dataset.")
    policy: Policy | None = None
    promote: Promote = Field("never", description="Other values need the `promote` scope.")
    accept_new_inputs: bool = Field(
        False, description="Promote even if callers would have to send other inputs."
    )

    compare_ensembles: bool = Field(
        False, description="Also measure the other kinds of model: the price of readability."
    )

    def with_formulas(self, params: dict[str, Any]) -> dict[str, Any]:
        """A recipe keeps `derive` among its parameters, as an estimator does."""
        return params | ({"derive": self.derive} if "derive" in self.model_fields_set else {})

    @field_validator("policy")
    @classmethod
    def _can_be_stored(cls, policy: Policy | None) -> Policy | None:
        for field in ("adverse_class", "adverse_classes", "class_order") if policy else ():
            labels = given if isinstance(given := getattr(policy, field), tuple) else [given]
            if any(isinstance(label, int) and abs(label) >= 2**63 for label in labels):
                raise ValueError(f"{field} has too large a number to be a class.")
        return policy


class TrainingRequest(_Training):
    model_config = example({"dataset_id": EXAMPLE_ID, "target": "class", "policy": EXAMPLE_POLICY})

    target: str
    params: Annotated[Parameters, BeforeValidator(_explained)] = Parameters()

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.dataset_id is None) == (self.rows is None):
            raise ValueError("Give either dataset_id or rows.")
        return self


class RetrainingRequest(_Training):
    """Fields that are left out come from the live version. `rows` are added to its dataset."""

    model_config = example({"dataset_id": EXAMPLE_ID, "promote": "if_better"})

    target: str | None = None
    params: dict[str, Any] = Field({}, description="Laid over the live version's, one by one.")
    include_outcomes: bool = Field(
        False, description="Add the recorded rows that have an outcome. Later retrainings keep it."
    )
    keep_edits: bool = Field(True, description="Keep edited splits fixed, and learn the rest.")


class MeasuringRequest(RequestBody):
    """A table with outcomes, for a version that was fitted elsewhere."""

    model_config = example({"dataset_id": EXAMPLE_ID, "held_out": True, "monitor": ["sex"]})

    dataset_id: Label
    target: str | None = Field(
        None, description="Its column, if the model has another name for it."
    )
    held_out: bool = Field(
        False, description="Your word that these rows neither trained nor tuned the model."
    )
    monitor: list[str] = Field([], max_length=20, description="Columns for figures by group.")
    monitor_groups: dict[str, GivenGroups] = Field({}, max_length=20, description="Groups by hand.")
    weight: str | None = Field(None, description="A column of row weights.")


class MeasuringPlan(BaseModel):
    """The `request` of a measuring job."""

    parent: int
    dataset_id: str
    held_out: bool
    recipe: Recipe


class TrainingPlan(BaseModel):
    """The `request` of a training job: everything is settled when the job is submitted."""

    dataset_id: str
    recipe: Recipe
    parent: int | None = None
    edit: EditRequest | None = None  # of the parent's tree, in place of learning one
    inputs: list[str] = []  # the parent's, so that the new version spells them alike
    other_columns: list[str] = []  # and its target, weight and the like
    kinds: dict[str, Kind] = {}  # so that it reads them alike, whatever an upload guessed
    readings: dict[str, Reading] = {}  # the parent's, so that codes and spellings keep their sense
    classes: list[str] = []  # the parent's, if they are text: callers compare with them
    may_lack: list[str] = []  # what the parent ignored need not be in the new dataset
    promote: Promote = "never"
    accept_new_inputs: bool = False
    compare_ensembles: bool = False
    expected_live: int | None = None
    schedule_seq: int | None = None  # a rollback after this place in the log stops the promotion


class Judgement(BaseModel):
    """The new version against the live one, on rows that neither learned from."""

    loss: Loss
    rows: int
    live_loss: float
    candidate_loss: float
    gain: float
    standard_error: float


class Promotion(BaseModel):
    """Whether a job's version went live, and why."""

    promoted: bool
    code: str
    message: str
    judgement: Judgement | None = None


class TrainingResult(BaseModel):
    version: int
    hash: str
    leaves: int
    splits: int | None = Field(None, description="Only for a scorecard: its size.")
    outcome_rows: int = Field(0, description="Recorded rows that joined the training data.")
    promotion: Promotion
    warnings: list[Notice] = Field([], description="Reasons not to use the version.")
    notices: list[Notice]


class ScheduleRequest(RequestBody):
    cron: Label = Field(description="Minute, hour, day, month and weekday.", examples=["0 3 * * 1"])
    timezone: Label = Field("UTC", examples=["Europe/Berlin"])
    dataset_name: Label = Field(description="Train on the newest so named.", examples=["loans"])
    promote: Promote = "never"

    @field_validator("cron")
    @classmethod
    def _comes_round(cls, cron: str) -> str:
        next_run(cron, "UTC", datetime.now(UTC))
        return cron

    @field_validator("timezone")
    @classmethod
    def _is_known(cls, timezone: str) -> str:
        time_zone(timezone)
        return timezone


class Schedule(BaseModel):
    model: str
    name: str
    cron: str
    timezone: str
    dataset_name: str
    promote: Promote
    promotions_paused: bool = Field(description="After a rollback, until it is saved again.")
    author: str
    next_run_at: datetime
    last_run_at: datetime | None
    last_job_id: str | None
    last_skipped: Notice | None = Field(description="Why the last run submitted no job.")
