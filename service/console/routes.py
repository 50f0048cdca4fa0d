"""Every page of the console, and the one route of the API that is made from its templates."""

from fastapi import APIRouter

from whytree.service.console import dossier
from whytree.service.console.pages import (
    audit,
    challenges,
    cutoffs,
    decisions,
    editing,
    entry,
    exports,
    home,
    measuring,
    monitoring,
    outcomes,
    policies,
    privacy,
    reviews,
    training,
    trees,
    trying,
    versions,
)

router = APIRouter()
router.include_router(dossier.api)
for part in (
    entry,
    home,
    training,
    trees,
    exports,
    editing,
    measuring,
    trying,
    decisions,
    reviews,
    audit,
    privacy,
    outcomes,
    challenges,
    versions,
    monitoring,
    cutoffs,
    policies,
    dossier,
):
    router.include_router(part.router, include_in_schema=False)
