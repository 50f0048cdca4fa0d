"""Wire types for editing a tree."""

from pydantic import Field

from whytree.core.model.edits import Edit
from whytree.service.schemas.common import Label, RequestBody, example


class EditRequest(RequestBody):
    model_config = example(
        {"edits": [{"node": 0, "action": "collapse"}], "reason": "Credit committee, 3 March"}
    )

    edits: list[Edit] = Field(min_length=1, max_length=100, fail_fast=True)
    reason: Label | None = Field(None, description="Kept on the log for good.")
    validation_dataset_id: Label | None = Field(
        None, description="Measure on this dataset. By default the version's own; null for none."
    )


class MadeEdit(Edit):
    """An edit in a version's lineage."""

    version: int = Field(description="The version that was edited, whose numbers `node` is among.")
    author: str
    reason: str | None
    text: str = Field(description="What it did, in a sentence.")

    def for_the_log(self) -> dict[str, object]:
        """The log is permanent, so it counts categories and does not name them."""
        facts = self.model_dump(exclude={"version", "author", "text"}, exclude_none=True)
        return facts | ({"categories": len(self.categories)} if self.categories else {})
