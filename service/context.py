"""The long-lived objects of one API process, and how a route gets them."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from whytree.service.auth.keyring import Keyring
from whytree.service.db import Database
from whytree.service.decisions.recorder import Recorder
from whytree.service.registry.catalog import Catalog
from whytree.service.settings import Settings


@dataclass(frozen=True, slots=True)
class Service:
    settings: Settings
    db: Database
    catalog: Catalog
    keyring: Keyring
    recorder: Recorder


def build_service(settings: Settings) -> Service:
    db = Database(settings)
    catalog = Catalog(settings.cached_versions)
    keyring = Keyring()
    return Service(settings, db, catalog, keyring, Recorder(db, catalog, keyring, settings))


async def current_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


ServiceDep = Annotated[Service, Depends(current_service)]
