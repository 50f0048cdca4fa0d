"""The training report's data types. Importing them loads no compiled code."""

from typing import Literal

from pydantic import Field, computed_field

from whytree.core.notices import Notice
from whytree.core.report.decision_types import DecisionFigures, ReportPart
from whytree.core.report.warnings import warnings_of

Method = Literal["cross_validation", "holdout", "validation", "given_table", "none"]


class Quality(ReportPart):
    """A figure is null if it does not suit the task, or if the rows cannot show it."""

    accuracy: float | None = None
    precision: float | None = Field(None, description="Of positive_class, or the classes' mean.")
    recall: float | None = Field(None, description="Of positive_class, or the classes' mean.")
    f1: float | None = Field(None, description="Of positive_class, or the classes' mean.")
    auc: float | None = Field(None, description="The mean over classes of one against the rest.")
    log_loss: float | None = None
    calibration_error: float | None = Field(
        None, description="The mean distance between predicted and observed, over the bins."
    )
    r2: float | None = None
    rmse: float | None = None
    mae: float | None = None


class ClassQuality(ReportPart):
    rows: int
    precision: float
    recall: float | None
    f1: float
    auc: float | None


class CalibrationBin(ReportPart):
    """The rows whose probability was above `low` and at most `high`."""

    low: float
    high: float
    rows: int
    share: float = Field(description="Their share of the weight.")
    predicted: float
    observed: float


class AlgorithmQuality(Quality):
    """One kind of model's quality on the report's rows."""

    algorithm: str
    leaves: int = Field(description="Of all its trees, when it is grown on all rows.")
    splits: int | None = Field(None, description="Only for a scorecard: its size.")


class LatestQuality(Quality):
    """On the latest rows by a date that the model uses, when it is grown on the earlier ones."""

    feature: str
    rows: int


class GivenTable(ReportPart):
    """The dataset that a published model was measured on."""

    dataset_id: str
    dataset_hash: str


class Report(Quality):
    """A model's quality on rows that neither grew its tree nor chose its size."""

    task: Literal["classification", "regression"]
    method: Method
    description: str = Field(description="How the figures were measured, in a sentence.")
    rows: int = Field(description="How many rows they were measured on.")
    optimistic: bool = Field(False, description="Whether those rows may have shaped the model.")
    table: GivenTable | None = Field(None, description="Of a model that was fitted elsewhere.")
    before_edit: Quality | None = Field(
        None, description="The tree that was edited, measured in the same optimistic way."
    )
    folds: int = 0
    time: str | None = Field(None, description="The column that ordered the folds.")
    group: str | None = Field(None, description="The column that grouped them.")
    latest: LatestQuality | None = None
    unconstrained: Quality | None = Field(
        None, description="On the same rows, of a model trained without its monotone constraints."
    )
    baseline: Quality = Field(Quality(), description="The same figures for the constant guess.")
    positive_class: str | None = Field(
        None, description="Of two classes: the policy's adverse class, or else the rarer."
    )
    per_class: dict[str, ClassQuality] = Field({})
    confusion_matrix: dict[str, dict[str, int | float]] = Field(
        {}, description="{actual: {predicted: rows}}. Row weights are scaled to a mean of 1."
    )
    calibration: list[CalibrationBin] = Field(
        [], description="Of positive_class, or of each row's predicted class."
    )
    fallback_rate: float | None = None
    decisions: dict[str, float] = Field({}, description="Each decision's share of the rows.")
    decision_figures: DecisionFigures | None = Field(
        None, description="Null if no held-out scores were kept."
    )
    importances: dict[str, float]
    notices: list[Notice]
    price_of_readability: list[AlgorithmQuality] = Field(
        [], description="On request: a tree, a scorecard, a forest and boosting, measured alike."
    )

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> list[Notice]:
        """Reasons to doubt the model. They follow from the figures."""
        return list(warnings_of(self))
