"""Wire types that several features share."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Annotated, Any, ClassVar, Generic, TypeVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator

Item = TypeVar("Item")

PAGE_SIZE = 100
LARGEST_INTEGER = 2**31 - 1  # what an integer column holds on every database
MOST_VALUES, MOST_CHARACTERS = 100_000, 2_000_000  # in a request, apart from its rows

_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"

ModelName = Annotated[str, Field(pattern=_NAME, examples=["credit"])]
ScheduleName = Annotated[str, Field(pattern=_NAME, examples=["weekly"])]
AliasName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_.-]{0,99}$", examples=["live"])]
VersionRef = Annotated[
    str,
    Field(
        pattern=r"^([0-9]{1,9}|[A-Za-z][A-Za-z0-9_.-]{0,99})$",
        description="A version number or an alias.",
        examples=["live"],
    ),
]
VersionNumber = Annotated[int, Field(ge=1, le=LARGEST_INTEGER)]
PageSize = Annotated[int, Field(ge=1, le=1000, description="The most items to return.")]
# The bounds keep it a valid date in every time zone.
Moment = Annotated[
    AwareDatetime, Field(ge=datetime(2, 1, 1, tzinfo=UTC), le=datetime(9998, 1, 1, tzinfo=UTC))
]
# Text that can be stored and searched on every database: no control characters.
Label = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")]


class StrictModel(BaseModel):
    """A misspelt field is refused, never ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class RequestBody(StrictModel):
    bulk: ClassVar[tuple[str, ...]] = ()
    """The fields that hold the caller's data. Each must stop at its first fault, or find none."""

    @model_validator(mode="before")
    @classmethod
    def _is_small_beside_its_data(cls, given: Any) -> Any:
        """pydantic lists every fault, at a kilobyte each, and the other fields are often stored."""
        if type(given) is dict:
            pending = [pair for pair in given.items() if pair[0] not in cls.bulk]
            if pending and not _is_small(pending):
                sizes = f"{MOST_VALUES:,} values or {MOST_CHARACTERS:,} characters"
                raise ValueError(f"apart from its rows it has more than {sizes}; send fewer")
        return given


def _is_small(pending: list[Any]) -> bool:
    values, characters = len(pending), 0
    while pending and values <= MOST_VALUES:
        item = pending.pop()
        if type(item) is str:
            characters += len(item)
        elif type(item) is tuple:  # a member of an object: its name and its value
            pending += item
        elif type(item) in (list, dict):
            values += len(item)
            pending += islice(item.items() if type(item) is dict else item, MOST_VALUES)
    return values <= MOST_VALUES and characters <= MOST_CHARACTERS


def example(body: dict[str, Any]) -> ConfigDict:
    """A `model_config` that shows this body in the API description."""
    return ConfigDict(json_schema_extra={"examples": [body]})


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="Send it as `cursor` for the next page; null at the end.")


def page_of(found: Sequence[Item], limit: int, cursor: Callable[[Item], object]) -> Page[Item]:
    """A page from a query for `limit + 1` items: the extra one shows that more follow."""
    items = list(found[:limit])
    return Page(items=items, next=str(cursor(items[-1])) if len(found) > limit else None)


class ProblemDocument(BaseModel):
    """An error, as in RFC 9457. Some codes add members, such as `feature`."""

    model_config = ConfigDict(extra="allow")

    type: str = "about:blank"
    title: str = Field(examples=["Not Found"])
    status: int = Field(examples=[404])
    code: str = Field(description="Stable, for programs.", examples=["model_not_found"])
    detail: str = Field(examples=["There is no model named 'credit'."])
