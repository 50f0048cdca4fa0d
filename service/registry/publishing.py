"""Adds versions to the registry and removes them. Nothing ever changes one."""

from dataclasses import dataclass
from importlib.metadata import version as installed_version
from typing import Any, Self

import orjson
from sqlalchemy import Connection, delete, insert, select, update

from whytree.core.data.features import Feature
from whytree.core.data.reading_text import accepted_spellings
from whytree.core.model import artifact
from whytree.core.model.model import Model
from whytree.core.model.size import SizeLimit
from whytree.core.notices import Notice
from whytree.service.infra.columns import now
from whytree.service.infra.limits import Limits
from whytree.service.log import audit_log
from whytree.service.log.audit_log import Locked
from whytree.service.log.kinds import EventKind
from whytree.service.registry import aliases, baselines, rollouts, store
from whytree.service.registry.integrity import description_digest
from whytree.service.registry.tables import held_out_summaries, models, version_chunks, versions
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.registry import Derived, Input, Lineage, Metrics, Summary
from whytree.service.schemas.training import Recipe

CHUNK_BYTES = 1 << 20
LIBRARY_VERSION = installed_version("whytree")


@dataclass(frozen=True)
class NewVersion:
    """A version with all the slow work done, so that publishing holds the lock briefly."""

    content: bytes
    hash: str
    digest: str
    lineage: Lineage
    description: dict[str, Any]
    held_out: bytes | None

    @classmethod
    def of(
        cls,
        model: Model,
        lineage: Lineage,
        recipe: Recipe,
        metrics: Metrics,
        notices: list[Notice],
        held_out: bytes | None = None,
    ) -> Self:
        """`held_out` is the model's summaries, packed."""
        content, model_hash = artifact.dumps_with_hash(model)
        summary = summarise(model, notices)
        summary.held_out_digest = store.digest_of(held_out) if held_out else None
        description = {
            "recipe": recipe.model_dump(mode="json"),
            "summary": summary.model_dump(mode="json"),
            "metrics": metrics.model_dump(mode="json"),
        }
        return cls(content, model_hash, store.digest_of(content), lineage, description, held_out)


def size_limit(limits: Limits) -> SizeLimit:
    """For models that are trained or imported. Stored versions open whatever their size."""
    return SizeLimit(limits.model_bytes, "WHYTREE_LIMITS__MODEL_BYTES")


def summarise(model: Model, notices: list[Notice]) -> Summary:
    policy = model.effective_policy
    bounds = {bound.feature: (bound.low, bound.high) for bound in model.bounds}

    def described(feature: Feature) -> dict[str, Any]:
        ends = [feature.decode(end) for end in feature.training_range or ()]
        return {
            "name": feature.name,
            "type": feature.kind,
            "required": not (feature.has_missing or feature.formula),
            "used": feature.name in model.needed_with_policy,
            "accepts": accepted_spellings(feature.reading),
            "reading": feature.reading,
            "range": tuple(ends) or None,
            "bounds": bounds.get(feature.name),
            "valid": policy.valid.get(feature.name),
            "is_feature": feature.name in model.schema.positions,
        }

    return Summary(
        target=model.target,
        task="regression" if model.classes is None else "classification",
        classes=None if model.classes is None else list(model.classes),
        features=[Input(**described(each)) for each in model.inputs.inputs],
        derived=[
            Derived(**described(each), formula=each.formula)
            for each in model.schema.features
            if each.formula
        ],
        constraints=model.constraints,
        params=dict(model.params),
        policy=model.policy,
        leaves=model.leaves,
        splits=model.splits,
        depth=model.depth,
        importances=model.importances,
        notices=notices,
        other_readings=dict(model.schema.other_readings),
    )


def publish(conn: Locked, name: str, new: NewVersion) -> int:
    """Store the next version of a model. Its first creates the model, and goes live."""
    number = _next_number(conn, name)
    author = new.lineage.author
    facts = {"hash": new.hash, "digest": new.digest, **new.lineage.model_dump()}
    description = description_digest(*map(orjson.dumps, new.description.values()))
    details = {**facts, "description_digest": description}
    if new.lineage.origin == "edit":
        edits = Recipe(**new.description["recipe"]).edits
        details["edits"] = [e.for_the_log() for e in edits if e.version == new.lineage.parent]
    event = audit_log.append_event(conn, EventKind.VERSION_CREATED, author, details, name, number)
    key = {"model": name, "version": number}
    conn.execute(
        insert(versions),
        {**key, "seq": event.seq, "created_at": event.at, **facts, **new.description},
    )
    for position, start in enumerate(range(0, len(new.content), CHUNK_BYTES)):
        content = new.content[start : start + CHUNK_BYTES]
        conn.execute(insert(version_chunks), {**key, "position": position, "content": content})
    if new.held_out:
        conn.execute(insert(held_out_summaries), {**key, "content": new.held_out})
    if new.lineage.parent and new.lineage.origin in ("pruning", "policy"):
        baselines.inherit(conn, name, new.lineage.parent, number)
    if number == 1:
        aliases.move(conn, name, store.LIVE, number, "first_version", author)
    return number


def publish_once(conn: Locked, name: str, new: NewVersion) -> int:
    """For a version that no job makes: a repeated request gets the one that it made before."""
    lineage = new.lineage.model_dump(include={"origin", "parent", "author", "source"})
    alike = select(versions).filter_by(model=name, digest=new.digest, **lineage)
    for earlier in conn.execute(alike.order_by(versions.c.version)).all():
        if earlier.recipe == new.description["recipe"]:
            return int(earlier.version)
    return publish(conn, name, new)


def withdraw(conn: Locked, name: str, ref: str, actor: str) -> None:
    """Delete a version that nothing depends on. Its number is not used again."""
    number = store.find_version(conn, name, ref).version
    held_by = [alias for alias, at in store.aliases_of(conn, name).items() if at == number]
    if held_by:
        detail = f"The alias {held_by[0]!r} points at version {number}. Move it first."
        raise Problem(409, "version_in_use", detail)
    if (rollout := rollouts.in_force(conn, name)) and rollout.version == number:
        raise Problem(
            409, "version_in_use", f"Version {number} is being rolled out. End that first."
        )
    if audit_log.has_decisions(conn, name, number):
        detail = f"Version {number} has decisions on record. It is kept so that they can be shown."
        raise Problem(409, "version_has_decisions", detail)
    conn.execute(delete(versions).filter_by(model=name, version=number))
    audit_log.append_event(conn, EventKind.VERSION_DELETED, actor, {}, name, number)


def _next_number(conn: Connection, name: str) -> int:
    last = conn.scalar(select(models.c.last_version).where(models.c.name == name))
    if last is None:
        conn.execute(
            insert(models).values(name=name, created_at=now(), last_version=1, suspended=False)
        )
        return 1
    conn.execute(update(models).where(models.c.name == name).values(last_version=last + 1))
    return int(last) + 1
