"""Routes for load balancers and orchestrators. They need no key."""

from fastapi import APIRouter
from pydantic import BaseModel
from sqlalchemy import select

from whytree.core.notices import Notice
from whytree.service.compliance import clock
from whytree.service.http.context import Service, ServiceDep
from whytree.service.registry.tables import models
from whytree.service.schemas.audit import ALARM_NOTICE

router = APIRouter(tags=["health"])


class Health(BaseModel):
    status: str = "ok"


class Readiness(Health):
    notices: list[Notice] | None = None


@router.get("/healthz")
async def check_health() -> Health:
    """The process is running."""
    return Health()


@router.get("/readyz", response_model_exclude_none=True)
def check_readiness(service: ServiceDep) -> Readiness:
    """The database answers, and is taking decisions. If not, this is a 503.

    A log whose time is ahead, or that has failed a check, is `degraded`, with 200: all replicas
    share it, and one must stay in service to put it right.
    """
    require_readiness(service)
    with service.db.read() as conn:
        found = clock.read(conn)
        notices = [ALARM_NOTICE] if service.signer.is_alarmed(conn) else []
    if found.is_ahead:
        message = (
            f"The log's time is {found.seconds_ahead:,.0f} seconds ahead of the clock, and new "
            "records bear it. See `whytree audit clock`."
        )
        notices.insert(0, Notice(code="clock_ahead", message=message))
    return Readiness(status="degraded", notices=notices) if notices else Readiness()


def require_readiness(service: Service) -> None:
    with service.db.read() as conn:
        conn.execute(select(models.c.name).limit(1))
    service.recorder.require_recording()
