"""Routes for load balancers and orchestrators. They need no key."""

from fastapi import APIRouter
from pydantic import BaseModel
from sqlalchemy import select

from whytree.service.context import ServiceDep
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
    """The database answers. If it does not, this is a 503."""
    with service.db.read() as conn:
        conn.execute(select(models.c.name).limit(1))
    return Health()
