"""Puts the API together."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from fastapi import FastAPI

from whytree.service.console.gate import install_error_pages
from whytree.service.console.routes import router as console
from whytree.service.fast_path import FastPath
from whytree.service.http.background import Background
from whytree.service.http.context import Service, build_service
from whytree.service.http.guards import install_guards
from whytree.service.http.openapi import DESCRIPTION, describe_problems
from whytree.service.http.openapi import router as docs
from whytree.service.http.problems import install_handlers
from whytree.service.infra.settings import Settings
from whytree.service.registry.publishing import LIBRARY_VERSION
from whytree.service.routes.audit import router as audit
from whytree.service.routes.datasets import router as datasets
from whytree.service.routes.decisions import router as decisions
from whytree.service.routes.health import router as health
from whytree.service.routes.inference import router as inference
from whytree.service.routes.jobs import router as jobs
from whytree.service.routes.keys import router as keys
from whytree.service.routes.metrics import router as metrics
from whytree.service.routes.models import router as models
from whytree.service.routes.monitoring import router as monitoring
from whytree.service.routes.reviews import router as reviews
from whytree.service.routes.training import router as training
from whytree.service.routes.trees import router as trees
from whytree.service.routes.versions import router as versions
from whytree.service.routes.webhooks import router as webhooks

ROUTERS = (
    health,
    datasets,
    training,
    jobs,
    decisions,
    reviews,
    models,
    versions,
    trees,
    monitoring,
    audit,
    keys,
    webhooks,
    inference,
    metrics,
    docs,
    console,
)


def create_app(
    settings: Settings,
    on_start: Callable[[Service], None] | None = None,
    is_background: bool = False,
) -> FastPath:
    """The API on a database that is already migrated."""
    service = build_service(settings)
    background = None if is_background else Background(settings, service.meter)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        if not is_background:  # which signs only when a request needs it
            await asyncio.to_thread(service.signer.start)
        await service.recorder.start()
        if on_start:
            on_start(service)
        async with service.meters.publishing():
            yield
        if background:
            background.stop()
        await service.recorder.stop()
        await asyncio.to_thread(service.signer.stop)
        service.db.close()

    app = FastAPI(
        title="whytree",
        version=LIBRARY_VERSION,
        description=DESCRIPTION,
        lifespan=lifespan,
        docs_url=None,  # FastAPI's own pages load their scripts from other hosts
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # its logs would hold rows
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    for router in ROUTERS:
        app.include_router(router)
    describe_problems(app)
    install_handlers(app)
    install_error_pages(app)
    install_guards(app, settings.limits)
    return FastPath(app, service, background)
