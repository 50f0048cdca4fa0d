"""Notices: warnings on an answer, and remarks on a table, a model or a request."""

from collections.abc import Iterable
from typing import Any

import orjson
from pydantic_core import core_schema


class AttrDict(dict[str, Any]):
    """A dict, ready for JSON, whose keys are also attributes."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def to_dict(self) -> dict[str, Any]:
        """A deep copy made of plain dicts and lists."""
        return dict(orjson.loads(orjson.dumps(self)))


class Notice(AttrDict):
    """Something worth knowing that did not stop the work. It can be a pydantic model's field."""

    __slots__ = ()
    code: str
    feature: str | None
    message: str

    def __init__(self, code: str, message: str, feature: str | None = None) -> None:
        super().__init__(code=code, feature=feature, message=message)

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, _handler: Any) -> core_schema.CoreSchema:
        text, field = core_schema.str_schema(), core_schema.typed_dict_field
        feature = field(core_schema.nullable_schema(text), required=False)
        fields = {"code": field(text), "feature": feature, "message": field(text)}
        return core_schema.no_info_after_validator_function(
            lambda given: cls(**given), core_schema.typed_dict_schema(fields), ref="Notice"
        )


def first_few(texts: Iterable[str], most: int) -> str:
    """A list for a message, such as "a, b and 12 more"."""
    texts = list(texts)
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more
