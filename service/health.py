"""Routes for load balancers and orchestrators. They need no key."""

from fastapi import APIRouter
from pydantic import BaseModel
from sqlalchemy import select

from whytree.service.context import Service, ServiceDep
from whytree.service.registry.tables import models

router = APIRouter(tags=["health"])


class Health(BaseModel):
    status: str = "ok"


@router.get("/healthz")
async def check_health() -> Health:
    """The process is running."""
    return Health()


@router.get("/readyz")
def check_readiness(service: ServiceDep) -> Health:
    """The database answers, and is taking decisions. If not, this is a 503."""
    require_readiness(service)
    return Health()


def require_readiness(service: Service) -> None:
    with service.db.read() as conn:
        conn.execute(select(models.c.name).limit(1))
    service.recorder.require_recording()
