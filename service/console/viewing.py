"""The version of a model that a page is about, and the fills of its classes and decisions."""

from dataclasses import dataclass
from itertools import chain, count
from typing import Annotated, Any

from fastapi import Depends
from sqlalchemy import Connection
from starlette.datastructures import FormData

from whytree.core.data.features import text_of
from whytree.core.model.model import Model
from whytree.service.console.forms import number_in
from whytree.service.console.rendering import link
from whytree.service.http.context import ServiceDep
from whytree.service.registry import changes, deriving, listing
from whytree.service.registry.store import LIVE
from whytree.service.schemas.common import ModelName, VersionRef
from whytree.service.schemas.problem import Problem
from whytree.service.schemas.registry import RegisteredModel, Version

RECENT_VERSIONS = 50
_COOL_TO_WARM = (0, 1, 5, 3, 2, 4)


@dataclass(frozen=True)
class View:
    registered: RegisteredModel
    version: Version
    model: Model
    recent: list[Version]
    """The model's latest versions, newest first."""

    @property
    def home(self) -> str:
        return f"/console/models/{self.registered.name}"

    @property
    def is_live(self) -> bool:
        return LIVE in self.version.aliases

    @property
    def fills(self) -> dict[str, int]:
        return class_fills(self.model)

    @property
    def monitored(self) -> dict[str, str]:
        """The columns that are monitored but not scored, by the names of their form fields."""
        names = dict.fromkeys(self.version.recipe.monitor)
        unscored = (name for name in names if name not in self.model.inputs.positions)
        return {f"m{at}": name for at, name in enumerate(unscored)}

    @property
    def asked(self) -> list[str]:
        """The inputs that the model or its policy reads."""
        names = *self.model.needed_features, *self.model.effective_policy.named_inputs
        return self.model.inputs.inputs_behind(names)

    def link(self, tab: str = "", **query: Any) -> str:
        """The address of another page about this same version."""
        return link(f"{self.home}/{tab}".rstrip("/"), version=self.version.version, **query)

    def freshness_check(self, form: FormData) -> deriving.Check:
        """For saving a new version from a page: promoting it must not undo what the page missed."""

        def require_fresh(conn: Connection) -> None:
            name = self.registered.name
            changes.require_none_since(conn, name, int(number_in(form, "last_change") or 0))
            latest = listing.describe_model(conn, name).latest_version
            if latest != number_in(form, "latest_version"):
                detail = (
                    f"Version {latest} has been made since you opened this page. Nothing was "
                    "saved. Look at it, and then reload this page or start from that version."
                )
                raise Problem(409, "stale_view", detail)

        return require_fresh


def open_view(service: ServiceDep, model: ModelName, version: VersionRef = LIVE) -> View:
    described, opened = deriving.open_version(service.db, service.catalog, model, version)
    with service.db.read() as conn:
        registered = listing.describe_model(conn, model)
        before = max(registered.latest_version - RECENT_VERSIONS, 0)
        recent = listing.page_of_versions(conn, model, before, RECENT_VERSIONS).items
    return View(registered, described, opened, recent[::-1])


# Dependencies run in order, so a route lists its caller before this.
Viewed = Annotated[View, Depends(open_view)]


def class_fills(model: Model) -> dict[str, int]:
    """The adverse class gets the second pattern, which is warm and hatched."""
    names = [text_of(label) for label in model.classes or ()]
    order = names.copy()
    if (adverse := model.effective_policy.adverse_position(model.classes)) is not None:
        order.insert(1, order.pop(adverse))
    return {name: order.index(name) for name in names}


def decision_fills(model: Model) -> dict[str, int]:
    policy = model.effective_policy
    fills = class_fills(model)
    if policy.bands or policy.costs:
        patterns = chain(_COOL_TO_WARM, count(len(_COOL_TO_WARM)))
        fills = dict(zip(policy.decisions(model.classes), patterns, strict=False))
    return {policy.on_fallback: max(fills.values()) + 1} | fills
