"""Under-triage and over-triage: decisions less or more urgent than a row's class is due."""

from collections.abc import Mapping, Sequence

import numpy as np

from whytree.core.model.adversity import adversity_of
from whytree.core.model.policy import Policy
from whytree.core.report.decision_types import ClassTriage, Triage


def triage_of(
    policy: Policy, classes: Sequence[str] | None, weights: Mapping[str, Mapping[str, float]]
) -> Triage | None:
    """From the weight of the rows by decision and by actual class, if the policy orders classes.

    A class is *due* the decision that the policy would give a row that is sure to be of it.
    """
    if not (classes and (policy.class_order or policy.adverse_classes)):
        return None
    if (adversity := adversity_of(policy, classes)) is None:
        return None
    ranks = adversity.ranks
    due = dict(zip(classes, policy.pick_decisions(np.eye(len(classes)), classes), strict=True))
    names = [classes[at] for at in policy.tie_order(classes)]
    totals = np.zeros((len(names), 4))  # under, as due, over, and unranked
    for decision, by_class in weights.items():
        for row, name in zip(totals, names, strict=True):
            is_ranked = decision in ranks and due[name] in ranks
            side = 1 + int(np.sign(ranks[decision] - ranks[due[name]])) if is_ranked else 3
            row[side] += by_class.get(name, 0.0)
    if not (whole := totals.sum()):
        return None
    under, _, over, unranked = totals.sum(axis=0) / whole
    adverse = totals[np.isin(names, policy.adverse_names)]
    return Triage(
        under_triage=under,
        over_triage=over,
        unranked=unranked,
        adverse_under_triage=adverse[:, 0].sum() / adverse.sum() if adverse.any() else None,
        classes=[
            ClassTriage(
                actual=name,
                due=due[name],
                share=row.sum() / whole,
                under_triage=row[0] / row.sum(),
                over_triage=row[2] / row.sum(),
            )
            for name, row in zip(names, totals, strict=True)
            if row.any()
        ],
    )
