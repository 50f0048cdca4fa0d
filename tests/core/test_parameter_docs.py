"""What `help()` says of the estimators' parameters."""

import pydoc
import re

import pytest

import whytree

ESTIMATORS = [name for name in whytree.__all__ if name.endswith(("Classifier", "Regressor"))]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_help_describes_every_parameter_with_its_default(name):
    estimator = getattr(whytree, name)
    text = pydoc.render_doc(estimator, renderer=pydoc.plaintext)
    described = dict(re.findall(r"(\w+) : default=(.+)\n \| {6}\S", text))
    assert described == {key: repr(value) for key, value in estimator().get_params().items()}
