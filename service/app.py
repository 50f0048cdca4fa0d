"""Puts the API together."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from whytree.service.audit.routes import router as audit
from whytree.service.auth.routes import router as keys
from whytree.service.context import build_service
from whytree.service.datasets.routes import router as datasets
from whytree.service.decisions.endpoint import PredictShortcut
from whytree.service.decisions.routes import router as decisions
from whytree.service.guards import RequestGuard
from whytree.service.health import router as health
from whytree.service.problems import install_handlers
from whytree.service.settings import Settings

# Routes are tried in order, so the busiest come first.
ROUTERS = (decisions, health, datasets, audit, keys)


def create_app(settings: Settings | None = None) -> FastAPI:
    """The API on a database that is already migrated."""
    service = build_service(settings or Settings())

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        await service.recorder.start()
        gc.freeze()
        yield
        await service.recorder.stop()
        service.db.close()

    app = FastAPI(title="whytree", lifespan=lifespan)
    app.state.service = service
    for router in ROUTERS:
        app.include_router(router)
    install_handlers(app)
    app.add_middleware(RequestGuard, service=service)
    app.add_middleware(PredictShortcut, service=service)  # added last, so it comes first
    return app
