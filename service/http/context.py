"""The long-lived objects of one API process, and how a route gets them."""

import threading
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request

from whytree.service.decisions.recorder import Recorder
from whytree.service.infra.database import Database
from whytree.service.infra.settings import Settings
from whytree.service.jobs.queue import JobQueue
from whytree.service.metrics.meter import Meter
from whytree.service.metrics.sharing import ServerMeters
from whytree.service.registry.catalog import Catalog
from whytree.service.signing.signer import Signer


@dataclass(frozen=True, slots=True)
class Service:
    settings: Settings
    db: Database
    catalog: Catalog
    recorder: Recorder
    signer: Signer
    queue: JobQueue
    meter: Meter
    meters: ServerMeters  # with those of the server's other processes
    draining: threading.Event = field(default_factory=threading.Event)  # set once told to stop


def build_service(settings: Settings) -> Service:
    db = Database(settings)
    catalog = Catalog(settings.cached_versions)
    meter = Meter()
    signer = Signer(db, settings)
    recorder = Recorder(db, catalog, settings, meter, signer)
    queue = JobQueue(db, settings.limits)
    return Service(settings, db, catalog, recorder, signer, queue, meter, ServerMeters(meter))


async def current_service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


ServiceDep = Annotated[Service, Depends(current_service)]
