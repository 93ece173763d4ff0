"""Region proposals: the generators, the proposal store and converters for external formats."""

from mmwsl.proposals.methods import METHODS, propose
from mmwsl.structures.proposals import Proposals

__all__ = ["METHODS", "Proposals", "propose"]
