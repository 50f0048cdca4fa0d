"""Responses that skip FastAPI's pass through a schema, which is slow and could retype a number."""

from typing import Any

import orjson
from fastapi import Response
from fastapi.responses import StreamingResponse


def json_response(document: Any, status: int = 200) -> Response:
    return Response(orjson.dumps(document), status, media_type="application/json")


class JsonLines(StreamingResponse):
    media_type = "application/x-ndjson"
