"""How much the service accepts. Each limit is a setting, and is set above real use."""

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    header_bytes: PositiveInt = Field(64 * KIB, description="A request's address and headers.")
    request_seconds: PositiveInt = Field(
        60, description="The time to send a request's head, or the next 64 KiB of its body."
    )
    row_bytes: PositiveInt = Field(MIB, description="The body of a request for one decision.")
    body_bytes: PositiveInt = Field(32 * MIB, description="Any other JSON body.")
    nesting: PositiveInt = Field(32, le=200, description="Levels of arrays and objects in JSON.")

    upload_bytes: PositiveInt = Field(8 * GIB, description="An uploaded file, as it is sent.")
    expanded_bytes: PositiveInt = Field(8 * GIB, description="A file after decompression.")
    expansion_ratio: PositiveInt = Field(
        100, description="How many times its own size a file may expand to, once past 128 MiB."
    )
    uploads: PositiveInt = Field(16, description="Uploads under way in one server process.")
    rows: PositiveInt = Field(50_000_000, description="Rows in a dataset.")
    columns: PositiveInt = Field(2_000, description="Columns in a dataset.")

    categories: PositiveInt = Field(10_000, description="Distinct values of a category feature.")
    classes: PositiveInt = Field(200, description="Distinct values of a classifier's target.")
    model_bytes: PositiveInt = Field(512 * MIB, description="The memory of one model's trees.")
    queued_jobs: PositiveInt = Field(100, description="Jobs that wait for a worker.")

    batch_rows: PositiveInt = Field(10_000, description="Rows in one batch of decisions.")
    answer_bytes: PositiveInt = Field(256 * MIB, description="The records of one batch.")
    batch_seconds: PositiveInt = Field(600, description="The CPU time to decide one batch.")
    waiting_decisions: PositiveInt = Field(
        50_000, description="Decisions that wait for their commit in one server process."
    )
