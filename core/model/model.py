"""A model: a schema, trees and a policy. Every interface gets its answers from here."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, NamedTuple, Self, cast

import numpy as np

from whytree.core.arrays import Flags, Floats, Ints
from whytree.core.data.features import Label
from whytree.core.data.schema import Schema
from whytree.core.errors import ParameterError
from whytree.core.model.adversity import Adversity, adversity_of
from whytree.core.model.answer import Decision, Step
from whytree.core.model.bounds import Bound, bounds_of
from whytree.core.model.ensemble import Ensemble
from whytree.core.model.kinds import KINDS, Capabilities
from whytree.core.model.monotone import Directions, monotone_of
from whytree.core.model.pipeline import Pipeline
from whytree.core.model.policy import Policy
from whytree.core.model.policy_checks import check_policy
from whytree.core.model.predictor import Predictor
from whytree.core.model.profiles import Profile
from whytree.core.model.reasons import Reasons
from whytree.core.model.rules.checks import check_rules
from whytree.core.model.rules.rulebook import Rulebook
from whytree.core.model.scorecard import Scorecard
from whytree.core.model.tree import Tree, asked_features, gain_shares
from whytree.core.model.trends import Stated, Trends


class Tuning(NamedTuple):
    """What cross-validation found for one entry of the pruning path."""

    loss: float
    standard_error: float
    shrinkage: float


class Candidate(NamedTuple):
    """One feature's best split at a node."""

    feature: str
    gain: float
    impurity: float
    """The weighted mean impurity of the branches."""
    branches: tuple[str, ...]
    """Each branch's condition, as text."""
    threshold: Label | None = None
    gain_ratio: float | None = None
    chosen: bool = False
    score: float | None = None
    """What it competed on: its gain less any split penalty, or under C4.5 its gain ratio. None if
    a rule of the learner kept it out of the contest, or in a file that has no scores."""


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    target: str
    classes: tuple[Label, ...] | None
    learned: Tree | Scorecard | Ensemble
    params: Mapping[str, Any]
    cuts: tuple[int, ...] = ()
    """The nodes of `grown` that pruning made into leaves."""
    shrinkage: float = 0.0
    tuning: tuple[Tuning, ...] = ()
    """An item per entry of the pruning path, if the model was cross-validated."""
    policy: Policy | None = None
    candidates: Mapping[int, tuple[Candidate, ...]] = field(default_factory=dict)
    """By node of `grown`. They change no answer, and are no part of the model's hash."""
    profiles: Mapping[str, Profile] = field(default_factory=dict)
    """By feature. Only training from a table leaves them."""

    def __post_init__(self) -> None:
        _ = self.directions  # refuses constraints that do not fit the schema
        if self.policy:
            check_policy(
                self.policy, self.schema, self.classes, bool(self.params.get("class_weight"))
            )
            check_rules(self.rulebook, self.policy, self.target, self.classes)

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    @cached_property
    def can(self) -> Capabilities:
        can = KINDS[self.learned.kind].can
        blends = any(tree.blends for tree in self.trees)
        return can._replace(blends=True, schema_fallbacks=True) if blends else can

    @property
    def grown(self) -> Tree:
        """The tree before pruning. It is kept so that any subtree is at hand without training."""
        if isinstance(self.learned, Tree):
            return self.learned
        message = (
            f"This needs a single tree, and the model is an ensemble ({self.learned.kind}) of "
            f"{len(self.learned.trees)}. Its answers are explained by their contributions."
        )
        if isinstance(self.learned, Scorecard):
            message = "This needs a single tree, and the model is a scorecard, which has several."
        raise ParameterError(message, "not_a_single_tree")

    @property
    def scorecard(self) -> Scorecard:
        if isinstance(self.learned, Scorecard):
            return self.learned
        message = f"This needs a scorecard, and the model is of the kind {self.learned.kind}."
        raise ParameterError(message, "not_a_scorecard")

    @cached_property
    def tree(self) -> Tree:
        """The tree that answers. Paths and exports number its nodes, not those of `grown`."""
        return self.grown.cut(self._is_cut) if self.cuts else self.grown

    @property
    def trees(self) -> tuple[Tree, ...]:
        return (self.tree,) if isinstance(self.learned, Tree) else self.learned.trees

    @property
    def grown_trees(self) -> tuple[Tree, ...]:
        """Its trees before any pruning."""
        if isinstance(self.learned, Scorecard):
            return self.learned.grown
        return (self.learned,) if isinstance(self.learned, Tree) else self.learned.trees

    @cached_property
    def grown_nodes(self) -> Ints:
        """For each node of `tree`, its number in `grown`."""
        return self.grown.survivors(self._is_cut)

    @cached_property
    def effective_policy(self) -> Policy:
        """Its policy, or the default one."""
        return self.policy or Policy()

    @cached_property
    def directions(self) -> Directions | None:
        """Its monotone constraints, if it has any."""
        monotone = monotone_of(self.params)
        return monotone.directions(self.schema, self.classes) if monotone else None

    @property
    def constraints(self) -> list[str]:
        """The same, in a sentence each."""
        monotone = monotone_of(self.params)
        return monotone.sentences(self.schema, self.target) if monotone else []

    @cached_property
    def rulebook(self) -> Rulebook | None:
        """None unless its policy has rules or valid ranges."""
        return Rulebook.of(self.effective_policy, self.schema)

    @property
    def inputs(self) -> Schema:
        """What a row may send: `schema`, with the inputs that only the policy reads."""
        return self.rulebook.inputs if self.rulebook else self.schema

    @cached_property
    def predictor(self) -> Predictor:
        return cast(Predictor, resolve_name(KINDS[self.learned.kind].predictor)(self))

    @cached_property
    def adversity(self) -> Adversity | None:
        """None if its policy does not say what is adverse."""
        return adversity_of(self.effective_policy, self.classes)

    @cached_property
    def trends(self) -> Trends:
        """Toward what is adverse. If nothing is, toward the last class, or a higher prediction."""
        outputs = len(self.classes) if self.classes else 1
        weights = self.adversity.weights if self.adversity else np.eye(1, outputs, outputs - 1)[0]
        stated: dict[str, Stated] = {}
        if constraints := self.directions:
            own = weights.take(constraints.outputs).mean()
            adverse = own - (weights.mean() if self.classes else 0)
            for feature, sign in zip(self.schema.features, constraints.signs, strict=True):
                if sign * adverse:
                    stated[feature.name] = "high" if sign * adverse > 0 else "low"
        trees = self.predictor.weighted_trees(weights)
        stated |= self.effective_policy.directions
        return Trends(self.schema, trees, self.profiles, weights, stated)

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline(
            self.schema,
            self.classes,
            self.predictor,
            self.effective_policy,
            self.bounds,
            self.rulebook,
            self.adversity and Reasons(self.schema, self.adversity, self.trends),
        )

    @cached_property
    def values(self) -> Floats:
        """What each node of `tree` answers: [node, class] probabilities, or [node, 1] a value."""
        return self.tree.shrunk(self.shrinkage)

    @property
    def leaves(self) -> int:
        return sum(tree.leaves for tree in self.trees)

    @property
    def splits(self) -> int | None:
        """A scorecard's size. Other models are measured in `leaves`."""
        return self.scorecard.splits if self.can.points else None

    @property
    def depth(self) -> int:
        return max(tree.depth for tree in self.trees)

    @cached_property
    def used_features(self) -> tuple[str, ...]:
        return tuple(self.schema.features[at].name for at in asked_features(self.trees))

    @cached_property
    def needed_features(self) -> tuple[str, ...]:
        """Those that it uses, and the inputs that they are derived from."""
        needed = {*self.used_features, *self.schema.inputs_behind(self.used_features)}
        return tuple(name for name in self.schema.positions if name in needed)

    @cached_property
    def needed_with_policy(self) -> frozenset[str]:
        """`needed_features`, with what the policy names and the inputs behind that."""
        named = self.effective_policy.named_inputs
        return frozenset({*self.needed_features, *named, *self.inputs.inputs_behind(named)})

    @cached_property
    def bounds(self) -> tuple[Bound, ...]:
        """Of the features that it needs. A row beyond any is a fallback, whatever its path."""
        ranges = self.rulebook.ranges if self.rulebook else ()
        return bounds_of(self.schema, self.needed_features, ranges)

    @property
    def importances(self) -> dict[str, float]:
        """Each feature's share of the impurity that the trees remove."""
        names = self.schema.positions
        return dict(zip(names, gain_shares(self.trees, len(names)).tolist(), strict=True))

    def candidates_of(self, node: int) -> tuple[Candidate, ...] | None:
        """What is stored for a node of `tree`. One that does not exist is refused."""
        if node not in range(len(self.tree)):
            message = f"There is no node {node}. This tree's nodes are 0 to {len(self.tree) - 1}."
            raise ParameterError(message, "unknown_node", "node")
        return self.candidates.get(int(self.grown_nodes[int(node)]))

    def prepare(self) -> None:
        """Do now what the first answer would otherwise wait for."""
        self.decide(dict.fromkeys(self.schema.input_names))

    def decide(self, row: Mapping[str, Any]) -> Decision:
        """Answer one row, with its path, or for an ensemble its contributions."""
        return self.pipeline.decide(row)

    def read(self, row: Mapping[str, Any]) -> list[Any]:
        """A row's clean values in the order of `schema.features`. An invalid row is refused."""
        values = self.pipeline.read(row)[0]
        return self.rulebook.for_model(values) if self.rulebook else values

    def paths(self, row: Mapping[str, Any]) -> list[list[Step]]:
        """Each tree's path."""
        return self.predictor.paths(self.read(row))

    def with_policy(self, policy: Policy | None) -> Self:
        return replace(self, policy=policy)

    @property
    def _is_cut(self) -> Flags:
        is_cut = np.zeros(len(self.grown), dtype=bool)
        is_cut[list(self.cuts)] = True
        return is_cut
