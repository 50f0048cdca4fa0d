"""Taking a version elsewhere: a download in each format, and a page to choose its SQL."""

from typing import Annotated

from fastapi import Query, Request, Response

from whytree.core.data.features import text_of
from whytree.core.errors import ParameterError
from whytree.core.export import FORMATS, export
from whytree.core.export.sql_dialects import DIALECTS
from whytree.core.model.model import Model
from whytree.service.console.gate import closed_router
from whytree.service.console.rendering import page
from whytree.service.console.viewing import Viewed
from whytree.service.http.authorisation import Reader
from whytree.service.routes.trees import INERT

router = closed_router("/console/models/{model}")

Option = Annotated[str | None, Query(max_length=1000)]
EXTENSIONS = {"text": "txt", "rules": "rules.txt", "python": "py"}
MOST_SHOWN = 200_000  # characters


@router.get("/export")
def download_tree(
    _caller: Reader,
    view: Viewed,
    format: str,
    dialect: Option = None,
    output: Option = None,
) -> Response:
    text = export(view.model, format, **_sql_options(dialect, output))
    name = f"{view.version.model}-v{view.version.version}.{EXTENSIONS.get(format, format)}"
    headers = INERT | {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(text, media_type=FORMATS[format], headers=headers)


@router.get("/sql")
def show_sql(
    request: Request,
    _caller: Reader,
    view: Viewed,
    dialect: Option = "postgresql",
    output: Option = None,
) -> Response:
    """What one database cannot run is said on the page, so that another can be chosen."""
    outputs = _outputs(view.model)
    chosen = {"dialect": dialect, "output": output or outputs[0][0]}
    text = refusal = None
    try:
        text = export(view.model, "sql", **_sql_options(**chosen))
    except ParameterError as error:
        refusal = str(error)
    dialects = [(name, each.title) for name, each in DIALECTS.items()]
    data = {"dialects": dialects, "outputs": outputs, "chosen": chosen, "refusal": refusal}
    return page(request, "sql", view=view, text=text, most_shown=MOST_SHOWN, **data)


def _outputs(model: Model) -> list[tuple[str, str]]:
    """Each choice and its label, decisions first. A class comes after a colon."""
    policy, names = model.effective_policy, list(map(text_of, model.classes or ()))
    outputs = [("decision", "Decision")] if policy.all_decisions(model.classes) else []
    outputs += [("prediction", "Prediction"), ("fallback", "Whether it is a fallback")]
    outputs += [("rule", "The rule that decided")] if policy.rules else []
    outputs += [(f"probability:{name}", f"Probability of {name}") for name in names]
    if not model.can.points:
        return [*outputs, ("node", "Node")]
    totals = [(f"points:{name}", f"Points for {name}") for name in names if names[2:]]
    return outputs + (totals or [("points", "Points")])


def _sql_options(dialect: str | None, output: str | None) -> dict[str, str]:
    output, _, of_class = (output or "").partition(":")
    options = {"dialect": dialect, "output": output, "of_class": of_class}
    return {name: value for name, value in options.items() if value}
