"""The first page: the models that a key may see, or the way to make the first."""

from typing import Annotated, get_args

from fastapi import Depends, Request, Response

from whytree.service.auth.caller import Caller
from whytree.service.console.gate import closed_router
from whytree.service.console.rendering import page, see_other
from whytree.service.http.authorisation import needs
from whytree.service.http.context import ServiceDep
from whytree.service.jobs import store as jobs
from whytree.service.registry import listing
from whytree.service.registry.store import LIVE
from whytree.service.schemas.common import ModelName
from whytree.service.schemas.jobs import JobQuery
from whytree.service.schemas.keys import Scope

router = closed_router()

MODELS_PER_PAGE, RECENT_JOBS = 25, 6
Visitor = Annotated[Caller, Depends(needs(*get_args(Scope)))]


@router.get("/")
def show_home(
    request: Request, caller: Visitor, service: ServiceDep, cursor: ModelName | None = None
) -> Response:
    """Each part is there only for a key that the API would show it to."""
    if not any(map(caller.has, ("read", "promote", "train", "audit"))):
        return see_other("/console/review") if caller.has("review") else page(request, "no_pages")
    models, live = None, {}
    with service.db.read() as conn:
        if caller.has("read") or caller.has("promote"):
            models = listing.page_of_models(conn, caller, cursor, MODELS_PER_PAGE)
        if models and caller.has("read"):
            live = {m.name: listing.describe_version(conn, m.name, LIVE) for m in models.items}
        recent = jobs.page(conn, caller, JobQuery(limit=RECENT_JOBS)).items
    return page(request, "home", models=models, live=live, jobs=recent)
