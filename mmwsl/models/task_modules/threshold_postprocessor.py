"""Conversion of a whole image's class scores to label scores, by thresholds and smoothing priors.

Shapes: C classes, K = C + 1 labels with the background first.
"""

from collections.abc import Sequence

import torch
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample
from torch import Tensor, nn

from mmwsl.models.task_modules.smoothing_priors import LabelVotingPrior
from mmwsl.ops.smoothing import apply_class_thresholds
from mmwsl.utils.errors import InputError


class ThresholdPostprocessor(nn.Module):
    """A post-processor that labels a pixel as background unless its best class exceeds a threshold.

    Args:
        num_classes: C, excluding the background.
        thresholds: One value in [0, 1] for all classes, or C values.
        priors: The configs of the smoothing priors, which are applied in order. See
            `mmwsl.models.task_modules.smoothing_priors`.
    """

    thresholds: Tensor

    def __init__(
        self, num_classes: int, thresholds: float | Sequence[float], priors: Sequence[dict]
    ) -> None:
        super().__init__()
        values = torch.tensor(thresholds, dtype=torch.float32)
        if values.shape not in ((), (num_classes,)) or not ((values >= 0) & (values <= 1)).all():
            raise InputError(
                f"thresholds must be one number from 0 to 1, or {num_classes} of them (none for "
                f"the background), but got {thresholds}"
            )
        self.register_buffer("thresholds", values.expand(num_classes).clone(), persistent=False)
        self.priors = nn.ModuleList(MODELS.build(prior) for prior in priors)

    def forward(self, scores: Tensor, sample: SegDataSample) -> Tensor:
        """Prepend the thresholds as the background's scores, and apply the priors.

        Args:
            scores: (C, H, W) class scores in [0, 1], at the size of the original image.
            sample: The image's data sample, which is passed to the priors.

        Returns:
            (K, H, W) scores whose argmax is the segmentation.
        """
        scores = apply_class_thresholds(scores, self.thresholds)
        for prior in self.priors:
            scores = prior(scores, sample)
        return scores

    def remove_voting_priors(self) -> None:
        """Remove each `LabelVotingPrior`, so that `forward` returns scores for threshold search."""
        self.priors = nn.ModuleList(
            prior for prior in self.priors if not isinstance(prior, LabelVotingPrior)
        )
