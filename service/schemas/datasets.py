"""Wire types for datasets, and the options of the file reader."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from whytree.core.data.reading import DateOrder as DateOrder
from whytree.core.data.reading import DecimalMark as DecimalMark
from whytree.core.data.reading import Reading
from whytree.core.notices import Notice
from whytree.service.schemas.common import LARGEST_INTEGER, Label

Kind = Literal["number", "category", "boolean", "date"]
FileFormat = Literal[
    "csv", "xlsx", "parquet", "json", "jsonl", "arff", "stata", "sas", "xport", "spss"
]
LineNumber = Annotated[int, Field(ge=1, le=LARGEST_INTEGER)]


class Column(BaseModel):
    name: str = Field(examples=["duration"])
    type: Kind
    missing: int = Field(description="How many rows have no value.")
    reading: Reading | None = Field(None, description="How it was written. Null if plainly.")


class Contents(BaseModel):
    """A table as it was understood."""

    hash: str = Field(description="SHA-256 of the names, types and values, whatever the file was.")
    rows: int = Field(examples=[1000])
    columns: list[Column]
    notices: list[Notice]

    @property
    def readings(self) -> dict[str, Reading]:
        return {column.name: column.reading for column in self.columns if column.reading}


class Dataset(Contents):
    id: str
    name: str | None = Field(examples=["loans"])
    created_at: datetime
    created_by: str


class FileOptions(BaseModel):
    """What can be said about a whole file. Whatever is left out is worked out from the file."""

    model_config = ConfigDict(extra="forbid")

    format: FileFormat | None = Field(None, description="`csv` stands for any delimited text.")
    encoding: Label | None = Field(None, description="Such as `utf-8`, `cp1250` or `shift_jis`.")
    separator: str | None = Field(
        None, pattern=r"^([\t !#-~]|tab|space)$", description="One character, `tab` or `space`."
    )
    sheet: Label | None = Field(None, description="The name of a workbook's sheet.")
    header_line: int | None = Field(
        None, ge=0, le=LARGEST_INTEGER, description="The line that names the columns, or 0 if none."
    )
    skip_lines: list[LineNumber] = Field([], description="Lines to leave out, such as totals.")
    keep_lines: list[LineNumber] = Field(
        [], description="Lines that look like totals or units but are data."
    )
    decimal: DecimalMark | None = Field(None, description="The decimal mark in numbers.")
    date_order: DateOrder | None = Field(None, description="The order of day, month and year.")
    missing: list[str] = Field([], description="More words that stand for a missing value.")
    labels: Literal["merge", "exact"] | None = Field(
        None, description="Whether labels that differ only in case or spacing are one label."
    )


class ReadOptions(FileOptions):
    """The options of the reader. Columns are named as in the file, in any letter case."""

    types: dict[str, Kind] = {}
    formats: dict[str, str] = Field({}, description="A strftime pattern, or a decimal mark.")
    missing_codes: dict[str, list[str]] = Field({}, description="As `missing`, for one column.")
    first_years: dict[str, int] = Field({}, description="The first year that two digits name.")
    expected: dict[str, Reading] = Field(
        {}, description="How a model reads these columns. It settles what the file leaves open."
    )


class UploadQuery(FileOptions):
    """The reader's options as a query string."""

    name: Label | None = Field(None, description="Schedules train on the newest of a name.")
    types: list[Annotated[str, Field(pattern=r"^.+:(number|category|boolean|date)$")]] = Field(
        [], description="`COLUMN:TYPE`, once for each column, such as `zip:category`."
    )
    formats: list[Annotated[str, Field(pattern=r"^.+:(%.+|[.,])$")]] = Field(
        [], description="`COLUMN:FORMAT`, such as `opened:%d.%m.%Y` or `amount:,`."
    )
    missing_codes: list[Annotated[str, Field(pattern=r"^.+:.+$")]] = Field(
        [], description="`COLUMN:CODE`, once for each code or word for no value: `late:-9`."
    )
    first_years: list[Annotated[str, Field(pattern=r"^.+:[12][0-9]{3}$")]] = Field(
        [], description="`COLUMN:YEAR`. With `born:1930`, years of two digits are 1930 to 2029."
    )

    def read_options(self) -> ReadOptions:
        fields: dict[str, Any] = self.model_dump(include=set(FileOptions.model_fields))
        fields["types"] = dict(entry.rsplit(":", 1) for entry in self.types)
        fields["formats"] = dict(map(_split_format, self.formats))
        fields["first_years"] = dict(entry.rsplit(":", 1) for entry in self.first_years)
        for name, code in (entry.rsplit(":", 1) for entry in self.missing_codes):
            fields.setdefault("missing_codes", {}).setdefault(name, []).append(code)
        return ReadOptions(**fields)


def _split_format(entry: str) -> tuple[str, str]:
    """Both a column's name and a time's pattern may hold colons."""
    colon = entry.index(":%") if ":%" in entry else entry.rindex(":")
    return entry[:colon], entry[colon + 1 :]
