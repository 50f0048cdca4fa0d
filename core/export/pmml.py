"""A tree or a scorecard as a PMML 4.4 document, which uses no vendor's extensions."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, indent, tostring
from xml.sax.saxutils import unescape

from whytree.core.data.features import Label, text_of
from whytree.core.export.nodes import Node, read_nodes
from whytree.core.export.pmml_elements import (
    apply,
    constant,
    element,
    field,
    lookup,
    refusal,
    type_of,
    typed,
)
from whytree.core.export.pmml_fields import Fields
from whytree.core.export.pmml_policy import PolicyWriter
from whytree.core.export.pmml_scorecard import CardWriter
from whytree.core.model.model import Model

_NAMESPACE = "http://www.dmg.org/PMML-4_4"
_ESCAPED_TEXT = re.compile(r"(?<=>)(?=[^<]*[&\r])[^<]*")
_DEEPEST = 200  # libxml2 reads elements that nest 256 deep


def to_pmml(model: Model) -> str:
    fields = Fields(model)
    policy, classes = PolicyWriter(model, fields), model.classes
    if not model.can.points:
        target = fields.free(model.target)
        body = _tree_model(model, fields, policy, target)
    elif len(model.scorecard.base) > 1:
        target = fields.free(model.target)
        body = CardWriter(model, fields, policy).total_for_each_class(target)
    else:
        target, classes = fields.free("total"), None
        body = CardWriter(model, fields, policy).one_total(target)
    data = [*fields.dictionary(), _target_field(target, classes)]
    document = element(
        "PMML",
        element("Header", element("Application", name="whytree")),
        element("DataDictionary", *data, numberOfFields=len(data)),
        element("TransformationDictionary", *fields.derived) if fields.derived else None,
        body,
        xmlns=_NAMESPACE,
        version="4.4",
    )
    indent(document)
    written = _ESCAPED_TEXT.sub(_as_cdata, tostring(document, "unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{written}\n'


def _as_cdata(text: re.Match[str]) -> str:
    """PMML4S keeps only a part of any text that has an entity, as `R&amp;D` does.

    A carriage return needs one all the same, or a parser would read it as a line feed.
    """
    plain = unescape(text[0]).replace("]]>", "]]]]><![CDATA[>")
    return f"<![CDATA[{plain}]]>".replace("\r", "]]>&#13;<![CDATA[")


def _target_field(name: str, classes: Sequence[Label] | None) -> Element:
    if classes is None:
        return element("DataField", name=name, **typed("double"))
    values = (element("Value", value=label) for label in classes)
    data_type = type_of(classes, name)
    return element("DataField", *values, name=name, optype="categorical", dataType=data_type)


def _tree_model(model: Model, fields: Fields, policy: PolicyWriter, target: str) -> Element:
    """A row that matches no child gets the answer of the split, and is a fallback."""
    nodes, classes = read_nodes(model), model.classes or ()
    if model.can.blends and nodes[0].children:
        raise refusal("how C4.5 blends every branch for a missing value")
    if model.depth > _DEEPEST:
        raise refusal(f"a tree {model.depth:,} deep, as XML parsers stop soon after {_DEEPEST}")
    data_type = type_of(classes, target) if classes else "double"
    fields.put_out("prediction", data_type, None, feature="predictedValue")
    for name in map(text_of, classes):
        fields.put_out(f"probability({name})", "double", None, feature="probability", value=name)
    end = fields.put_out("node", "string", None, feature="entityId")
    decisions = {str(n.number): n.decision for n in nodes if n.decision and not n.children}
    splits = [str(node.number) for node in nodes if node.children]
    stopped = apply("isIn", field(end), *splits) if splits else constant(False)
    policy.decide(lookup(end, decisions) if decisions else None, stopped)

    def written(node: Node) -> Element:
        predicate = fields.predicate(node.condition) if node.condition else policy.validity
        counts = model.tree.counts[node.number].tolist()
        shares = (
            element("ScoreDistribution", value=name, recordCount=count, probability=share)
            for (name, share), count in zip((node.probabilities or {}).items(), counts, strict=True)
        )
        return element(
            "Node",
            element("True") if predicate is None else predicate,
            *shares,
            *[written(nodes[child]) for child in node.children],
            id=node.number,
            score=node.prediction,
            recordCount=float(model.tree.samples[node.number]),
        )

    return element(
        "TreeModel",
        fields.mining_schema(target),
        element("Output", *fields.outputs),
        written(nodes[0]),
        functionName="classification" if classes else "regression",
        missingValueStrategy="none",
        noTrueChildStrategy="returnLastPrediction",
    )
