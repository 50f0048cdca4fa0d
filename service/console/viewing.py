"""The version of a model that a page is about."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends

from whytree.core.features import text_of
from whytree.core.model import Model
from whytree.core.policy import Policy
from whytree.service.console.rendering import link
from whytree.service.context import ServiceDep
from whytree.service.registry import deriving, listing
from whytree.service.registry.store import LIVE
from whytree.service.schemas.common import ModelName, VersionRef
from whytree.service.schemas.registry import RegisteredModel, Version

RECENT_VERSIONS = 50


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
    def is_tree(self) -> bool:
        return self.model.ensemble is None

    @property
    def fills(self) -> dict[str, int]:
        """Each class's pattern. The adverse class gets the second, which is warm and hatched."""
        names = [text_of(label) for label in self.model.classes or ()]
        order = names.copy()
        adverse = (self.model.policy or Policy()).adverse_position(self.model.classes)
        if adverse is not None:
            order.insert(1, order.pop(adverse))
        return {name: order.index(name) for name in names}

    def link(self, tab: str = "", **query: Any) -> str:
        """The address of another page about this same version."""
        return link(f"{self.home}/{tab}".rstrip("/"), version=self.version.version, **query)


def possible_decisions(model: Model) -> list[str]:
    policy = model.policy or Policy()
    if policy.bands:
        return list(dict.fromkeys(band.decision for band in policy.bands))
    if policy.costs:
        return list(next(iter(policy.costs.values())))
    return [text_of(label) for label in model.classes or ()]


def open_view(service: ServiceDep, model: ModelName, version: VersionRef = LIVE) -> View:
    described, opened = deriving.open_version(service.db, service.catalog, model, version)
    with service.db.read() as conn:
        registered = listing.describe_model(conn, model)
        before = max(registered.latest_version - RECENT_VERSIONS, 0)
        recent = listing.page_of_versions(conn, model, before, RECENT_VERSIONS).items
    return View(registered, described, opened, recent[::-1])


# Dependencies run in order, so a route names its caller first.
Viewed = Annotated[View, Depends(open_view)]
