"""Every page of the console."""

from fastapi import APIRouter

from whytree.service.console.pages import (
    decisions,
    entry,
    home,
    monitoring,
    training,
    trees,
    trying,
    versions,
)

router = APIRouter(include_in_schema=False)
for part in (entry, home, training, trees, trying, decisions, versions, monitoring):
    router.include_router(part.router)
