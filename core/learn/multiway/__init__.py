"""ID3 and C4.5: trees with a branch per category. docs/algorithms.md states their rules."""

from whytree.core.learn.multiway.growing import grow_multiway
from whytree.core.learn.multiway.survey import survey_multiway

__all__ = ["grow_multiway", "survey_multiway"]
