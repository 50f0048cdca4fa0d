"""The classifier that learns from a stream."""

from collections.abc import Mapping
from typing import Any, Self

from sklearn.exceptions import NotFittedError

from whytree.core.data.sources import as_coded, open_column, open_table
from whytree.core.errors import DataError, ParameterError, invalid_parameter
from whytree.core.estimators import arguments
from whytree.core.estimators.base import Classifying
from whytree.core.estimators.parameter_docs import documented
from whytree.core.estimators.trees import SingleTree
from whytree.core.learn.parameters import RANGE_MARGIN
from whytree.core.learn.streaming.parameters import StreamParameters
from whytree.core.learn.streaming.stream import Stream
from whytree.core.learn.streaming.vocabulary import Vocabulary
from whytree.core.model.model import Model
from whytree.core.model.policy import Policy


@documented
class HoeffdingClassifier(Classifying, SingleTree):
    """A decision tree that learns batch by batch, in bounded memory (Domingos and Hulten 2000).

    The tree depends on the order of the rows, and not on how they are cut into batches.

    >>> tree = HoeffdingClassifier(shrinkage=0)
    >>> for _ in range(20):
    ...     _ = tree.partial_fit([[20], [40], [60], [80]], ["dry", "dry", "rain", "rain"])
    >>> print(tree.decide({"x0": 75}))
    rain (probability 1.000)
      1. x0 > 50  [75]
      ends at node 2: 40 training rows, 40 rain
    """

    _stream: Stream | None = None
    _frozen: Model | None = None

    def __init__(
        self,
        *,
        grace_period: int = 50,
        delta: float = 0.01,
        tau: float = 0.2,
        max_depth: int | None = None,
        max_leaf_nodes: int = 1024,
        min_samples_leaf: int = 5,
        max_categories: int = 256,
        max_bytes: int = 128 * 2**20,
        shrinkage: float = 10.0,
        adaptive: bool = True,
        categorical_features: Any = None,
        ordered: Mapping[str, Any] | None = None,
        range_margin: float | None = RANGE_MARGIN,
        n_jobs: int | None = None,
        policy: Policy | Mapping[str, Any] | None = None,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Begin a new stream with these rows, in their order."""
        stream = self._learn_batch(None, X, y, None, sample_weight)
        if not stream.rows:
            raise DataError("Every row's weight is zero.", "invalid_weight")
        if not stream.can_answer:
            message = f"{stream.known.target!r} has only one class. Learning needs two or more."
            raise DataError(message, "single_class", stream.known.target)
        self._stream, self._frozen = stream, None
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from the stream's next rows. A batch that is refused changes nothing.

        `classes` announces classes before they arrive. Others may still come.
        """
        if self._frozen is not None:
            message = (
                "This is a snapshot, which answers but cannot go on learning. Call partial_fit on "
                "the estimator that it was taken from (pickle that one to keep it), or call fit."
            )
            raise ParameterError(message, "not_a_stream")
        self._stream = self._learn_batch(self._stream, X, y, classes, sample_weight)
        return self

    @property
    def model_(self) -> Model:
        """A snapshot of the tree. Later rows do not change it."""
        if self._frozen is not None:
            return self._frozen
        if self._stream is None or not self._stream.can_answer:
            raise NotFittedError(
                "This HoeffdingClassifier is not fitted yet. It needs a row, and two classes: "
                "partial_fit's `classes` can announce those that have not arrived."
            )
        return self._stream.model()

    @model_.setter
    def model_(self, model: Model) -> None:
        self._stream, self._frozen = None, model

    @property
    def n_samples_seen_(self) -> int:
        return self._learning.rows

    @property
    def n_drifts_(self) -> int:
        """How many times a subtree has been dropped because its mistakes rose."""
        return self._learning.drifts

    @property
    def n_bytes_(self) -> int:
        """The memory set aside for learning. It is never above `max_bytes`."""
        return self._learning.bytes_held

    def __sklearn_is_fitted__(self) -> bool:
        return self._frozen is not None or bool(self._stream and self._stream.can_answer)

    @property
    def _model(self) -> Model:
        return self.model_

    @property
    def _learning(self) -> Stream:
        if self._stream is None:
            raise AttributeError("This estimator is not learning from a stream.")
        return self._stream

    def _with_model(self, model: Model) -> Self:
        copy = type(self)(**self.get_params(deep=False))
        copy.model_ = model
        return copy

    def _learn_batch(
        self, stream: Stream | None, X: Any, y: Any, classes: Any, weight: Any
    ) -> Stream:
        arguments.check_aligned(X=X, y=y, sample_weight=weight)
        params, policy = self._parameters(stream), Policy.of(self.policy)
        source, (target, outcomes) = open_table(X), arguments.read_outcomes(y)
        weights = arguments.read_sample_weight(weight, source.rows)
        if stream is None:
            arguments.check_mask(self.categorical_features, source.width)
        known = stream.known if stream else Vocabulary.blank(source, target, params)
        if classes is not None:
            announced = arguments.checked_labels(target, open_column(classes))
            known = known.with_classes(as_coded(announced).values)
        known, rows = known.read(source, outcomes, weights, params.max_categories)
        stream = stream or Stream(known, params)
        stream.learn(known, rows, policy)
        return stream

    def _parameters(self, stream: Stream | None) -> StreamParameters:
        given = {
            name: arguments.plain_value(vars(self)[name]) for name in StreamParameters.model_fields
        }
        given["categorical_features"] = arguments.unmasked(given["categorical_features"])
        given["ordered"] = arguments.plain_order(given["ordered"])
        params = StreamParameters.of(given)
        for name, before in stream.params if stream else ():
            if getattr(params, name) != before:
                message = f"{name} was {before!r} when this stream began. Call fit to begin anew."
                raise invalid_parameter(message, name)
        return params
