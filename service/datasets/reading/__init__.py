"""The one reader of tables, for files and for rows that arrive as JSON.

Each format is read into a `RawTable`, and `column_parser` then types its columns by one set of
rules. The frames that come out hold only Int64, Float64, Boolean, Date, Datetime (microseconds,
UTC) and String. What cannot be read, or can be read in two ways, raises a DataError.
`chunked` applies the same rules to a file of any length, in constant memory.
"""

from whytree.service.datasets.reading.reader import (
    ParsedTable,
    append_rows,
    conform,
    frame_from_rows,
    read_file,
    read_table,
)

__all__ = ["ParsedTable", "append_rows", "conform", "frame_from_rows", "read_file", "read_table"]
