"""Reads versions and their model files."""

import hashlib
import io
from typing import Any

import orjson
from sqlalchemy import Connection, Row, select

from whytree.core.errors import ModelFileError
from whytree.core.model import artifact
from whytree.core.model.model import Model
from whytree.service.infra.weight import require_light
from whytree.service.log.tables import records
from whytree.service.registry.tables import alias_moves, aliases, models, version_chunks, versions
from whytree.service.schemas.problem import Problem

LIVE = "live"


def find_model(conn: Connection, name: str) -> Row[Any]:
    found = conn.execute(select(models).where(models.c.name == name)).first()
    if found is None:
        detail = f"There is no model named {name!r}. A model exists once it has a version."
        raise Problem(404, "model_not_found", detail)
    return found


def alias_target(conn: Connection, model: str, alias: str) -> int | None:
    query = select(aliases.c.version).where(aliases.c.model == model, aliases.c.alias == alias)
    version: int | None = conn.scalar(query)
    return version


def aliases_of(conn: Connection, model: str) -> dict[str, int]:
    query = select(aliases).where(aliases.c.model == model).order_by(aliases.c.alias)
    return {row.alias: row.version for row in conn.execute(query)}


def live_trail(conn: Connection, model: str) -> list[int]:
    """The versions that have been live, in order, less those that rollbacks undid."""
    moves = select(*alias_moves.c["version", "cause"]).filter_by(model=model, alias=LIVE)
    trail: list[int] = []
    for version, cause in conn.execute(moves.order_by(alias_moves.c.seq)):
        if cause == "rollback":
            trail.pop()
            while trail[-1] != version:
                trail.pop()
        else:
            trail.append(version)
    return trail


def find_version(conn: Connection, model: str, ref: int | str) -> Row[Any]:
    """The version that `ref`, a number or an alias, stands for."""
    text = str(ref)
    is_number = text.isascii() and text.isdigit() and len(text) <= 9
    number = int(text) if is_number else alias_target(conn, model, text)
    query = select(versions).where(versions.c.model == model, versions.c.version == number)
    found = conn.execute(query).first()
    if found is None:
        find_model(conn, model)
        kind = "version" if is_number else "alias"
        detail = f"Model {model!r} has no {kind} {text!r}. See /v1/models/{model}/versions."
        raise Problem(404, f"{kind}_not_found", detail)
    return found


def stored_bytes(conn: Connection, model: str, version: int) -> bytes:
    """Fetched a chunk at a time, so that the file is in memory only once."""
    chunks, file = version_chunks.c, io.BytesIO()
    own = (chunks.model == model) & (chunks.version == version)
    for at in conn.scalars(select(chunks.position).where(own).order_by(chunks.position)).all():
        file.write(conn.scalar(select(chunks.content).where(own, chunks.position == at)) or b"")
    return file.getvalue()


def require_light_model(conn: Connection, model: str, version: int) -> None:
    """Work on all of a model is heavy if its file takes more than one chunk."""
    second = select(version_chunks.c.position).filter_by(model=model, version=version, position=1)
    require_light(conn.scalar(second) is None)


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _logged_digest(conn: Connection, seq: int) -> str | None:
    details = conn.scalar(select(records.c.details).where(records.c.seq == seq))
    digest: str | None = orjson.loads(details or "{}").get("digest")
    return digest


def model_file(conn: Connection, version: Row[Any]) -> bytes:
    """The version's file, unless it differs from the one that its event on the log names."""
    content = stored_bytes(conn, version.model, version.version)
    if not digest_of(content) == version.digest == _logged_digest(conn, version.seq):
        detail = "was altered in the database and will not be used. Restore a backup."
        raise Problem(409, "model_altered", f"{_title(version)} {detail}")
    return content


def load_model(conn: Connection, version: Row[Any]) -> Model:
    try:
        return artifact.loads(model_file(conn, version), is_intact=True)
    except ModelFileError as error:
        detail = f"{_title(version)} cannot be read: {error}"
        raise Problem(409, "model_unreadable", detail) from error


def _title(version: Row[Any]) -> str:
    return f"Version {version.version} of model {version.model!r}"


def is_reordered(conn: Connection, version: Row[Any], names: list[str]) -> bool:
    """Whether values without names, as an earlier version took them, would be misread by this."""
    earlier = (versions.c.model == version.model) & (versions.c.version < version.version)
    summaries = conn.scalars(select(versions.c.summary).where(earlier))
    orders = ([feature["name"] for feature in summary["features"]] for summary in summaries)
    return any(len(order) == len(names) and order != names for order in orders)
