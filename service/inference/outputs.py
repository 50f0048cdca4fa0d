"""A model's tensors, and answers as those tensors. Each is a column, as pandas codecs need."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, TypedDict
from weakref import WeakKeyDictionary

import msgspec
import orjson

from whytree.core.data.features import quoted, text_of
from whytree.core.data.schema import suggestion
from whytree.core.model.model import Model
from whytree.service.registry.catalog import LoadedVersion
from whytree.service.schemas.inference import Datatype, ModelMetadata, TensorMetadata
from whytree.service.schemas.problem import Problem


class Answer(TypedDict, total=False):
    """A decision as `/v1` gives it. The parts that become tensors of JSON stay as they are."""

    id: str
    version: int
    audit: dict[str, Any]
    prediction: Any
    probabilities: Any
    decision: str | None
    rule: str | None
    fallback: bool
    path: msgspec.Raw
    leaf: msgspec.Raw
    reasons: msgspec.Raw
    warnings: msgspec.Raw
    contributions: msgspec.Raw
    points: msgspec.Raw
    blend: msgspec.Raw
    blend_rest: msgspec.Raw


_read_answer = msgspec.json.Decoder(Answer).decode
_INPUT_TYPES: dict[str, Datatype] = {"number": "FP64", "boolean": "BOOL"}
_TEXT, _PLAIN = orjson.Fragment(b'{"content_type":"str"}'), orjson.Fragment(b"{}")


class Output(NamedTuple):
    datatype: Datatype
    value: Callable[[Answer], Any]


_OUTPUTS: WeakKeyDictionary[Model, Mapping[str, Output]] = WeakKeyDictionary()


def outputs_of(model: Model) -> Mapping[str, Output]:
    if (outputs := _OUTPUTS.get(model)) is None:
        outputs = _OUTPUTS[model] = _outputs(model)
    return outputs


def _outputs(model: Model) -> Mapping[str, Output]:
    parts: tuple[str, ...] = ("path", "leaf", "reasons", "warnings")
    if model.can.contributions:
        parts += ("contributions",)
    if model.can.points:
        parts += ("points",)
    if model.can.blends:
        parts += ("blend", "blend_rest")
    kinds, classes = set(map(type, model.classes or [0.0])), map(text_of, model.classes or ())
    rule = Output("BYTES", lambda answer: answer.get("rule") or "")
    total = Output("INT64", lambda answer: msgspec.json.decode(answer["points"])["total"])
    return {
        "prediction": _prediction(kinds),
        "decision": Output("BYTES", lambda answer: answer["decision"] or ""),
        **({"rule": rule} if model.effective_policy.rules else {}),
        "decision_id": Output("BYTES", itemgetter("id")),
        **{
            f"probability_{label}": Output("FP64", partial(_probability, label))
            for label in classes
        },
        **({"total": total} if "points" in parts else {}),
        "fallback": Output("BOOL", itemgetter("fallback")),
        **{part: Output("BYTES", partial(_as_json, part)) for part in parts},
        "receipt": Output("BYTES", lambda answer: "{seq}:{hash}".format_map(answer["audit"])),
    }


def _prediction(kinds: set[type]) -> Output:
    if kinds == {bool}:
        return Output("BOOL", itemgetter("prediction"))
    if kinds <= {int, float}:
        return Output("INT64" if kinds == {int} else "FP64", itemgetter("prediction"))
    return Output("BYTES", lambda answer: text_of(answer["prediction"]))


def _probability(label: str, answer: Answer) -> Any:
    return answer["probabilities"][label]


def _as_json(part: str, answer: Mapping[str, Any]) -> str:
    return str(answer.get(part, b"null"), "utf-8")


def chosen_outputs(model: Model, names: Sequence[str]) -> Mapping[str, Output]:
    outputs = outputs_of(model)
    for name in names:
        if name not in outputs:
            hint = suggestion(name, outputs) or " The model's metadata lists its outputs."
            raise Problem(422, "unknown_output", f"There is no output {quoted(name)}.{hint}")
    return {name: outputs[name] for name in names} or outputs


def response_body(
    served: LoadedVersion, request_id: str, names: Sequence[str], decisions: list[bytes]
) -> bytes:
    answers, shape = list(map(_read_answer, decisions)), [len(decisions), 1]
    tensors = [
        {
            "name": name,
            "shape": shape,
            "datatype": datatype,
            "parameters": _TEXT if datatype == "BYTES" else _PLAIN,
            "data": [*map(value, answers)],
        }
        for name, (datatype, value) in chosen_outputs(served.model, names).items()
    ]
    about = {"model_name": served.name, "id": request_id}
    versions = {answer["version"] for answer in answers} or {served.version}
    if len(versions) == 1:  # during a rollout, two may have shared the rows
        about["model_version"] = str(*versions)
    return orjson.dumps({**about, "parameters": {"content_type": "pd"}, "outputs": tensors})


def metadata_of(served: LoadedVersion) -> ModelMetadata:
    inputs = [
        TensorMetadata(name=feature.name, datatype=_INPUT_TYPES.get(feature.kind, "BYTES"))
        for feature in served.model.inputs.inputs
    ]
    outputs = [
        TensorMetadata(name=name, datatype=output.datatype)
        for name, output in outputs_of(served.model).items()
    ]
    versions = [str(served.version)]
    return ModelMetadata(name=served.name, versions=versions, inputs=inputs, outputs=outputs)
