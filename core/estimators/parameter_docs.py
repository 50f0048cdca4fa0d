"""The documentation of the estimators' parameters, written once and added to each docstring."""

import inspect
import textwrap
from typing import TypeVar

Estimator = TypeVar("Estimator", bound=type)

_TEXTS = {
    "adaptive": "Whether a subtree whose error rate rises is dropped and grown again.",
    "algorithm": '"cart", or for classes also "id3" or "c4.5".',
    "categorical_features": "The columns to treat as categories: their names, their positions or "
    "a boolean mask. Text columns are categories anyway.",
    "ccp_alpha": "Prune at this cost-complexity alpha, in place of cross-validation.",
    "class_weight": 'For classes: "balanced", or a mapping from each class to its weight.',
    "confidence": 'For pruning="error", up to 0.5. Lower prunes harder.',
    "criterion": 'The measure of a split. CART and forests take "gini" (the default) or "entropy" '
    'for classes, and "squared_error" for numbers. ID3 takes "entropy" (the default) or "gini", '
    'and C4.5 "gain_ratio".',
    "cv": "The folds that tune the tree: their number, a scikit-learn splitter, or pairs of row "
    "indices to grow on and to hold out.",
    "delta": "About how often a search of pure noise ends in a split. Lower gives a smaller tree.",
    "derive": 'Features to compute from the columns, such as {"dti": "debt / income"}.',
    "early_stopping": "Whether to hold out a tenth of the rows, and stop after 10 rounds that do "
    'not lower their loss. "auto" does so above 10,000 rows.',
    "fixed_splits": "The top of the tree, which training keeps and grows below. `edit` sets it.",
    "grace_period": "The fewest rows that a leaf receives between two searches for a split.",
    "ignore": "The names of columns that are no features. Formulas and rules may still read them.",
    "keep_features": "The names of columns to use as features although they look like ids.",
    "learning_rate": "The share of each Newton step that is taken: above 0, and at most 1.",
    "max_bytes": "The memory limit for the tree, its histograms and its window of recent rows.",
    "max_categories": "The most categories per feature. Later ones never get a branch.",
    "max_depth": "The most splits from the root to a leaf. None is no limit, or for a scorecard 3.",
    "max_features": 'How many random features each node searches: a count, a fraction, "sqrt" or '
    '"log2". None is "sqrt" for classes, and 0.5 for numbers.',
    "max_leaf_nodes": "The most leaves in a tree. None is 31 for boosting, 64 for a tuned tree of "
    "classes, 256 for a tuned tree of numbers, and otherwise no limit.",
    "max_splits": "The most splits of a scorecard, in all its trees together.",
    "min_impurity_decrease": "The least fall in impurity that a split must bring, weighted by "
    "its node's share of the total weight.",
    "min_samples_leaf": "The fewest rows in a leaf: a count, or except in a stream a fraction of "
    "the rows. None is 1 for an untuned tree, and 2 in two branches for C4.5. For a tuned CART, a "
    "forest and boosting it depends on the number of rows.",
    "min_samples_split": "The fewest rows that a node needs to split: a count or a fraction.",
    "min_weight_fraction_leaf": "The least share of the total weight in a leaf, up to 0.5.",
    "monotone": "Features that may only raise, or only lower, the probability of one class or the "
    'predicted number: {"of_class": "bad", "raises": ["debt"], "lowers": ["income"]}. A regression '
    "has no of_class.",
    "n_estimators": "The number of trees in a forest, or the most rounds of boosting.",
    "n_jobs": "The number of threads; None is all cores. It never changes the result.",
    "ordered": "A mapping from the name of each column of ordered categories to its levels, lowest "
    "first. A column whose type has an order, such as a polars Enum, needs no entry.",
    "policy": "A `Policy`, or a dict of its fields, that turns predictions into decisions.",
    "pruning": '"cv" picks the subtree of least cross-validated loss, and "cv_1se" the smallest '
    'within one standard error of that. "error" is C4.5\'s error-based pruning. "none" keeps the '
    'textbook tree. "auto" is "cv" for CART and scorecards, "error" for C4.5 and "none" for '
    "ID3.",
    "random_state": "The seed of the folds, the held-out rows and a forest's samples. None is 0. "
    "A RandomState gives the seed that it would draw next, and is not advanced.",
    "range_margin": "How far beyond training a number or a date may be, in multiples of its "
    "column's scale, before the row is a fallback. None is no limit.",
    "scale": "For classes: a mapping of `points` (600), `odds` (50) and `to_double` (20). A total "
    "of `points` means odds of `odds` to 1, and `to_double` more points double the odds.",
    "shrinkage": "The strength of hierarchical shrinkage, in rows: how far each node's value is "
    'pulled toward its ancestors. "auto" is tuned under cross-validation, and is otherwise 0.',
    "tau": "Features count as tied once Hoeffding's epsilon, as a share of the range of gain, is "
    "below this.",
    "verbose": "Whether to show a progress bar.",
}


def documented(estimator: Estimator) -> Estimator:
    """Add a numpydoc section of parameters to the docstring, before any example."""
    lines = ["Parameters", "----------"]
    for name, parameter in inspect.signature(estimator).parameters.items():
        lines.append(f"{name} : default={parameter.default!r}")
        lines.append(textwrap.indent(textwrap.fill(_TEXTS[name], 76), "    "))
    summary, prompt, example = inspect.cleandoc(estimator.__doc__ or "").partition(">>>")
    if example:
        lines += ["", "Examples", "--------", prompt + example]
    estimator.__doc__ = "\n".join([summary.rstrip(), "", *lines])
    return estimator
