"""The log, its verification, erasure, holds and retention."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictInt,
    model_validator,
)

from whytree.core.notices import Notice
from whytree.service.schemas.common import (
    PAGE_SIZE,
    Label,
    ModelName,
    PageSize,
    RequestBody,
    VersionNumber,
    example,
)

LARGEST_SEQ = 2**48 - 1

ALARM_HEADER = "Whytree-Alarm"
# For every reader. What failed may concern a model or a key that this one may not know of.
ALARM_NOTICE = Notice(
    code="audit_alarm",
    message="The audit log has failed a check, and no administrator has acknowledged that yet. "
    "Its records may be altered or missing. See `whytree audit alarm`.",
)


def _in_utc(given: object) -> datetime:
    """ISO 8601 only: pydantic would read the year 2027 as so many seconds after 1970."""
    if not isinstance(given, str):
        raise ValueError("give a date or a time as text, such as 2027-01-31T08:00:00Z")
    moment = datetime.fromisoformat(given)
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("the year is out of range") from None


def number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


DateOrTime = Annotated[datetime, BeforeValidator(_in_utc)]
Reference = Annotated[
    Label,
    BeforeValidator(number_as_text, json_schema_input_type=Label | int),
    Field(description="Your name for the case or the person.", examples=["application-1042"]),
]
RecordId = Annotated[str, Field(max_length=80, examples=["01943c5e-7b1a-7000-8000-0004129f2c6b"])]
Reason = Annotated[str, Field(max_length=2000, pattern=r"\S", description="Why. It can be erased.")]


class Receipt(RequestBody):
    """A place in the chain. Keep it, and a later rewrite or cut up to there will show."""

    seq: Annotated[int, Field(ge=0, le=LARGEST_SEQ, examples=[1042])]
    hash: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class LogFilter(BaseModel):
    """A misspelt filter is refused: ignoring it would return the wrong records."""

    model_config = ConfigDict(extra="forbid")

    model: ModelName | None = None
    version: VersionNumber | None = None
    actor: Label | None = None
    reference: Label | None = None
    since: DateOrTime | None = Field(None, description="Inclusive. UTC unless it has an offset.")
    until: DateOrTime | None = Field(None, description="Exclusive.")


class Paging(BaseModel):
    cursor: Annotated[int, Field(ge=0, le=LARGEST_SEQ)] | None = None
    limit: PageSize = PAGE_SIZE


class EventQuery(LogFilter, Paging):
    kind: Label | None = Field(None, description="By default, every kind but `decision`.")
    order: Literal["oldest", "newest"] = "oldest"


class Event(BaseModel):
    id: str
    seq: int
    hash: str
    at: datetime
    kind: str = Field(examples=["alias.moved"])
    actor: str
    model: str | None
    version: int | None
    subject: int | None = Field(description="The seq of the record that this one is about.")
    details: dict[str, Any]
    content: dict[str, Any] | None = Field(description="The personal part, until it is erased.")
    erased: bool


class VerifyRequest(RequestBody):
    bulk = ("receipts",)

    receipts: list[Receipt] = Field(default_factory=list, max_length=100_000, fail_fast=True)


class Verification(BaseModel):
    ok: bool
    checked: int = Field(description="Records that were read and found in order.")
    first_bad_seq: int | None = Field(None, description="Null if no record is at fault.")
    reason: str | None = None
    head: Receipt | None = Field(None, description="The last record, if all is well.")
    signed: Receipt | None = Field(None, description="The latest checkpoint that was checked.")
    signed_at: datetime | None = None
    acknowledgements: list[int] = Field(
        [], description="The records in which an operator accepted the log after a failure."
    )
    alarm: bool = Field(False, description="An earlier failure has not been acknowledged.")


class SignedCheckpoint(BaseModel):
    seq: int
    hash: str
    signed_at: datetime
    note: str = Field(description="A C2SP signed note. Keep it apart from the database.")
    public_key: str = Field(description="Of this server. Trust it only if you know it elsewhere.")


class Alarm(BaseModel):
    """A failed check of the log."""

    seq: int = Field(description="The record that reports it.")
    at: datetime | None
    actor: str
    first_bad_seq: int
    reason: str


class AlarmState(BaseModel):
    raised: bool
    failures: list[Alarm] = Field(description="Since the last acknowledgement, newest first.")
    unsigned_because: str | None = Field(description="Why this server does not sign the log.")


class Acknowledgement(RequestBody):
    reason: Label = Field(description="What happened. It stays on the log for good.")
    expected: Annotated[StrictInt, Field(ge=1, le=LARGEST_SEQ)] | None = Field(
        None, description="The seq of the latest failure that you saw. 409 if another has come."
    )

    model_config = example({"reason": "Restored the backup of 31 January", "expected": 1043})


class Evidence(BaseModel):
    """One decision, for `whytree audit verify --evidence`."""

    model_config = ConfigDict(extra="forbid")

    decision_id: str
    records: list[dict[str, Any]] = Field(
        description="As in an export, each with the `previous` hash: the version's event, the "
        "decision, and what followed it."
    )
    model: str = Field(description="The text of the model file.")
    checkpoint: str
    complete_to: int = Field(strict=True, description="Up to this seq, no record is left out.")
    statement: str = Field(description="A signed note that names the checkpoint and the records.")


class EvidenceCheck(BaseModel):
    """Unless it is `ok`, it has only a `reason`."""

    ok: bool
    reason: str | None = None
    decision_id: str | None = None
    model: str | None = None
    version: int | None = None
    created_at: datetime | None = None
    reference: str | None = None
    decision: str | None = None
    prediction: Any = None
    overrides: list[dict[str, Any]] = []
    outcomes: list[dict[str, Any]] = []
    acknowledgements: list[dict[str, Any]] = []
    complete_to: int | None = None
    signed: Receipt | None = None
    signed_at: datetime | None = None


class Clock(BaseModel):
    log_time: datetime = Field(description="Of the last record. The next will be no earlier.")
    server_time: datetime
    database_time: datetime
    seconds_ahead: float = Field(description="Of `log_time`, over the earlier of the two clocks.")
    is_ahead: bool = Field(description="By more than a minute.")


class ClockCorrection(RequestBody):
    log_time: DateOrTime = Field(description="The wrong time, as GET /v1/audit/clock gave it.")
    reason: Label = Field(description="Why. It stays on the log for good.")

    model_config = example({"log_time": "2028-01-31T08:00:00.123456Z", "reason": "NTP fault"})


class ErasureRequest(RequestBody):
    reference: Reference | None = None
    decision_id: RecordId | None = None
    model: ModelName | None = Field(None, description="Erase `reference` in this model only.")

    model_config = example({"reference": "application-1042"})

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if (self.reference is None) == (self.decision_id is None):
            raise ValueError("give either reference or decision_id")
        if self.model is not None and self.reference is None:
            raise ValueError("model goes with reference only")
        return self


class Erasure(BaseModel):
    erased: int = Field(description="Decisions, refused rows and the records about them.")
    ids: list[str]
    notices: list[Notice]
    audit: Receipt


class HoldRequest(RequestBody):
    reference: Reference | None = None
    decision_id: RecordId | None = None
    model: ModelName | None = None
    reason: Reason

    model_config = example({"reference": "application-1042", "reason": "Appeal"})

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if [self.reference, self.decision_id, self.model].count(None) != 2:
            raise ValueError("give exactly one of reference, decision_id and model")
        return self


class Hold(BaseModel):
    id: str
    covers: Literal["reference", "decision", "model"]
    reference: str | None
    decision_id: str | None
    model: str | None
    reason: str
    actor: str
    created_at: datetime
    audit: Receipt


class Retention(RequestBody):
    days: Annotated[StrictInt, Field(ge=1, le=36_500, examples=[2555])] | None = Field(
        description="Decisions older than this are erased. Null keeps them for ever."
    )
