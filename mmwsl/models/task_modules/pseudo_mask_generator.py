"""Generation of pseudo-masks from the class maps of a tag head.

Shapes, for one image: P present classes, and (D, h, w) feature maps.
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmseg.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from mmwsl.ops.pseudo_masks import (
    add_background_channel,
    normalize_by_peak,
    propagate_maps,
    refine_with_pamr,
    resize_maps,
)

_FOREGROUND_THRESHOLD = 0.3  # as a fraction of a class map's peak
_LOGIT_OFFSET = 2.0  # added to class logits, so that low-scoring parts of an object are kept


@MODELS.register_module()
class PseudoMasker(nn.Module):
    """A pseudo-mask generator: foreground weighting, affinity propagation and PAMR.

    The foreground map is one class-agnostic linear layer on a shallow feature map. It lacks the
    capacity to distinguish the sky behind an airplane from any other sky, so it suppresses the
    background that co-occurs with a class.

    Args:
        in_channels: The number of channels of the shallow feature map. None omits the foreground
            map, for a tag head that has a foreground prior.
        in_index: The index of the shallow feature map.
        similar_in: The indices of the feature maps whose cosine similarity defines the affinity
            between locations.
        temperature: The softmax temperature of the affinity.
        steps: The number of propagation steps.
        threshold: The constant background score, against class maps that are scaled to [0, 1].
    """

    def __init__(
        self,
        in_channels: int | None = None,
        in_index: int = 0,
        similar_in: Sequence[int] = (-1,),
        temperature: float = 0.1,
        steps: int = 3,
        threshold: float = 0.48,
    ) -> None:
        super().__init__()
        self.in_index = in_index
        self.similar_in = similar_in
        self.temperature = temperature
        self.steps = steps
        self.threshold = threshold
        self.foreground: Any = None
        if in_channels:
            self.foreground = nn.Linear(in_channels, 1)
            nn.init.zeros_(self.foreground.weight)
            nn.init.zeros_(self.foreground.bias)

    def loss(self, features: Sequence[Tensor], class_maps: Tensor) -> Tensor:
        """Compute the foreground loss, whose target is the union of the thresholded class maps.

        Args:
            features: (D, h, w) feature maps.
            class_maps: (P, h, w) logits of the present classes.

        Returns:
            The scalar binary cross-entropy.
        """
        target = (normalize_by_peak(class_maps) > _FOREGROUND_THRESHOLD).any(dim=0)
        logits = self._compute_foreground_logits(features)
        return binary_cross_entropy_with_logits(logits, target.float())

    @torch.no_grad()
    def forward(self, features: Sequence[Tensor], class_maps: Tensor, guide: Tensor) -> Tensor:
        """Generate the soft pseudo-mask of one image.

        Args:
            features: (D, h, w) feature maps.
            class_maps: (P, h, w) logits of the present classes. P may be 0.
            guide: The (3, H, W) downscaled image, with whose edges the mask is aligned.

        Returns:
            (P + 1, H, W) probabilities, with the background first.
        """
        if not len(class_maps):
            return torch.ones_like(guide[:1])
        scores = resize_maps(self.propagate_class_maps(features, class_maps), guide.shape[1:])
        return refine_with_pamr(add_background_channel(scores, self.threshold), guide)

    def propagate_class_maps(self, features: Sequence[Tensor], class_maps: Tensor) -> Tensor:
        """Weight class maps by the foreground map, and propagate them between similar locations.

        Args:
            features: (D, h, w) feature maps.
            class_maps: (P, h, w) logits of the present classes.

        Returns:
            (P, h, w) scores in [0, 1].
        """
        scores = normalize_by_peak(class_maps.float() + _LOGIT_OFFSET)
        if self.foreground is not None:
            scores = scores * self._compute_foreground_logits(features).sigmoid()
        affinity_features = [features[index] for index in self.similar_in]
        return propagate_maps(scores, affinity_features, self.temperature, self.steps)

    def _compute_foreground_logits(self, features: Sequence[Tensor]) -> Tensor:
        """Return (h, w) float32 logits."""
        return self.foreground(features[self.in_index].permute(1, 2, 0))[..., 0].float()
