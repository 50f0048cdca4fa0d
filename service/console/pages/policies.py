"""A version's whole policy, as a form that saves a new version."""

from fastapi import Request, Response

from whytree.service.console.forms import Form
from whytree.service.console.gate import closed_router
from whytree.service.console.policy_form import Fields, fits_form, policy_fields, policy_from
from whytree.service.console.rendering import link, page, see_other
from whytree.service.console.viewing import Viewed
from whytree.service.http.authorisation import Reader, Trainer
from whytree.service.http.context import ServiceDep
from whytree.service.registry import deriving
from whytree.service.schemas.problem import Problem

router = closed_router("/console/models/{model}")

DOES_NOT_FIT = (
    "This policy has a part that the form cannot show exactly, such as two values that differ only "
    "in spaces. Saving would change that part, so this policy can be changed only through the API."
)


@router.get("/policy")
def show_policy(request: Request, _caller: Reader, view: Viewed) -> Response:
    refusal = None if fits_form(view.model) else DOES_NOT_FIT
    return page(request, "policy", view=view, form=policy_fields(view.model), refusal=refusal)


@router.post("/policy")
def save_policy(caller: Trainer, form: Form, view: Viewed, service: ServiceDep) -> Response:
    if not fits_form(view.model):
        raise Problem(409, "policy_not_editable", DOES_NOT_FIT)
    if "is_whole" not in form:  # the last field: a part that is absent would count as removed
        raise Problem(422, "invalid_request", "The form was cut short. Reload its page and retry.")
    policy = policy_from(view.model, Fields({name: str(text) for name, text in form.items()}))
    if policy == view.model.effective_policy:
        raise Problem(422, "invalid_request", "Nothing was changed, so there is nothing to save.")
    version, model, check = view.version, view.model, view.freshness_check(form)
    saved = deriving.with_policy(service.db, version, model, policy, caller.name, check)
    return see_other(link(f"{view.home}/compare", version=saved.version, base=version.version))
