"""Wire types for looking into a tree. They describe documents that the library writes."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from whytree.core.data.features import Label
from whytree.core.model.answer import Operator
from whytree.core.model.policy import Rule, ValidRange
from whytree.service.schemas.registry import Subtree

Count = int | float  # fractional under C4.5


class BranchCondition(BaseModel):
    feature: str = Field(examples=["duration"])
    operator: Operator
    operand: Label | list[Label] | None = Field(examples=[22.5])
    or_missing: bool
    text: str = Field(examples=["duration > 22.5"])


class TreeNode(BaseModel):
    node: int
    parent: int | None
    depth: int
    children: list[int]
    condition: BranchCondition | None = Field(description="What leads here from the parent.")
    feature: str | None = Field(description="What this node asks about; null at a leaf.")
    missing: Literal["branch", "blend", "fallback"] | None
    impurity: float
    gain: float | None
    samples: Count
    counts: dict[str, Count] | None = None
    observed_interval: list[float] | None = None
    mean: float | None = None
    spread: float | None = None
    probabilities: dict[str, float] | None
    prediction: Label
    decision: str | None


class TreeDocument(BaseModel):
    target: str
    classes: list[Label] | None
    leaves: int
    depth: int
    blends: bool
    on_fallback: str
    bounds: dict[str, list[Label]] = Field(
        description="Least and greatest plausible values. A row beyond them is a fallback."
    )
    rules: list[Rule] = Field([], description="The policy's. They decide before the tree does.")
    valid: dict[str, ValidRange] = Field({}, description="A row outside them is refused.")
    nodes: list[TreeNode] = Field(description="Breadth first; a node's number is its place.")


class CandidateSplit(BaseModel):
    feature: str
    gain: float
    impurity: float
    branches: list[str]
    threshold: Label | None
    gain_ratio: float | None
    chosen: bool
    score: float | None = Field(None, description="What it competed on. Null if it did not.")

    @property
    def standing(self) -> tuple[bool, float, float]:
        """Sorts the winner last."""
        return self.score is not None, self.score or 0.0, self.gain


class NodeDocument(TreeNode):
    by_hand: bool = Field(False, description="Whether an edit set its split, or made it a leaf.")
    rule: dict[str, Any] = Field(description="The merged conditions that lead here.")
    candidates: list[CandidateSplit] | None = Field(description="Each feature's best split here.")


class ExportQuery(Subtree):
    format: Literal["text", "html", "rules", "json", "dot", "svg", "sql", "python", "pmml"] = "text"
    output: str | None = Field(None, description="For SQL: what the expression gives.")
    of_class: str | None = Field(None, description="For SQL: the class of a probability.")
    table: str | None = Field(None, max_length=200, description="For SQL: qualifies each column.")
    dialect: str | None = Field(
        None,
        max_length=200,
        description="For SQL: postgresql, sqlite, duckdb, mysql, sqlserver, bigquery or snowflake.",
    )
