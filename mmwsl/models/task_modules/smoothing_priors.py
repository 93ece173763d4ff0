"""The smoothing priors of Pinheiro and Collobert (2015).

A prior is any registered module with the signature `(scores, sample)`. It maps one image's
(K, H, W) label scores, at the size of the original image and with the background first, to new
scores of the same shape.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample
from torch import Tensor, nn

from mmwsl.images.original import get_original_image
from mmwsl.ops.smoothing import (
    compute_box_objectness,
    compute_segment_objectness,
    compute_superpixel_votes,
)
from mmwsl.proposals import Proposals
from mmwsl.proposals.source import ProposalSource
from mmwsl.proposals.superpixels import superpixels
from mmwsl.utils.errors import InputError


class LabelVotingPrior(nn.Module):
    """The base class of priors that read the argmax labels and discard the scores.

    Their output cannot be compared with other thresholds, so threshold search runs without them.
    """


@MODELS.register_module()
class SuperpixelPrior(LabelVotingPrior):
    """SP-sppxl: a prior that assigns each superpixel its most frequent label.

    Args:
        k: The scale parameter of the superpixels. A larger value gives larger superpixels.
        sigma: The standard deviation, in pixels, of the blur before the superpixels are computed.
        min_size: The minimum area of a superpixel, in pixels.
    """

    def __init__(self, k: float = 200, sigma: float = 0.5, min_size: int = 100) -> None:
        super().__init__()
        self.settings = k, sigma, min_size

    def forward(self, scores: Tensor, sample: SegDataSample) -> Tensor:
        """Count the labels in each superpixel.

        Args:
            scores: (K, H, W) label scores.
            sample: The image's data sample, which provides the original image.

        Returns:
            (K, H, W) scores: the fraction of each pixel's superpixel that has each label.
        """
        superpixel_map = superpixels(get_original_image(sample.metainfo), *self.settings)
        labels = scores.max(dim=0).indices
        return compute_superpixel_votes(
            labels, _to_tensor(superpixel_map, scores.device).long(), len(scores)
        )


class ObjectnessPrior(nn.Module, ABC):
    """The base class of priors that multiply the class scores by an objectness map.

    A pixel's objectness is the mean score of the proposals that cover it. The map is scaled so that
    the sum over pixels of the best class score is unchanged. The prior therefore only redistributes
    scores toward objects, and the same thresholds apply with and without it.

    Args:
        method: The proposal method. None selects the subclass's `default_method`.
        settings: The settings of the proposal method.
        store: The path of a proposal store, which is used instead of `method`.
    """

    default_method: str

    def __init__(
        self,
        method: str | None = None,
        settings: dict[str, Any] | None = None,
        store: str | None = None,
    ) -> None:
        super().__init__()
        self.source = ProposalSource(method or self.default_method, settings, store)

    @abstractmethod
    def compute_objectness(
        self, proposals: Proposals, weights: Tensor, size: tuple[int, int]
    ) -> Tensor:
        """Compute the mean weight of the proposals that cover each pixel.

        Args:
            proposals: The image's R proposals.
            weights: Their (R,) non-negative weights.
            size: The height and width of the original image.

        Returns:
            The (H, W) objectness, on the device of `weights`.
        """

    def forward(self, scores: Tensor, sample: SegDataSample) -> Tensor:
        """Multiply the class scores by the normalized objectness.

        Args:
            scores: (K, H, W) label scores.
            sample: The image's data sample, which provides the original image and `img_path`.

        Returns:
            (K, H, W) label scores, in which those of the background are unchanged.

        Raises:
            InputError: If the proposals have no scores.
        """
        proposals = self.source.fetch_proposals(
            get_original_image(sample.metainfo), sample.get("img_path")
        )
        if proposals.scores is None and len(proposals) > 1:
            raise InputError(f"{type(self).__name__} requires proposals that have scores")
        proposal_scores = np.ones(1, "f") if proposals.scores is None else proposals.scores
        weights = _to_tensor(proposal_scores, scores.device)
        weights = weights - weights.min().clamp(max=0)
        objectness = self.compute_objectness(proposals, weights, (scores.shape[1], scores.shape[2]))
        max_scores = scores[1:].amax(dim=0)
        mean_objectness = (objectness * max_scores).sum() / max_scores.sum()
        # If no proposal has a positive weight on any scoring pixel, the scores are unchanged.
        gains = torch.where(mean_objectness > 0, objectness / mean_objectness, 1)
        return torch.cat([scores[:1], scores[1:] * gains])


@MODELS.register_module()
class BoxPrior(ObjectnessPrior):
    """SP-bb: a prior that weights each pixel by the mean score of the boxes that cover it.

    Args:
        method: The proposal method. None selects 'edge-boxes'.
        settings: The settings of the proposal method.
        store: The path of a proposal store, which is used instead of `method`.
    """

    default_method = "edge-boxes"

    def compute_objectness(
        self, proposals: Proposals, weights: Tensor, size: tuple[int, int]
    ) -> Tensor:
        """Compute the mean weight of the boxes that cover each pixel.

        Args:
            proposals: The image's R proposals.
            weights: Their (R,) non-negative weights.
            size: The height and width of the original image.

        Returns:
            The (H, W) objectness.
        """
        return compute_box_objectness(_to_tensor(proposals.boxes, weights.device), weights, size)


@MODELS.register_module()
class SegmentPrior(ObjectnessPrior):
    """SP-seg: a prior that weights each pixel by the mean score of the segments that cover it.

    Args:
        method: A proposal method that produces masks. None selects 'segments'.
        settings: The settings of the proposal method.
        store: The path of a proposal store with masks, such as imported MCG proposals. It is used
            instead of `method`.
    """

    default_method = "segments"

    def compute_objectness(
        self, proposals: Proposals, weights: Tensor, size: tuple[int, int]
    ) -> Tensor:
        """Compute the mean weight of the segments that cover each pixel.

        Args:
            proposals: The image's R proposals, with masks.
            weights: Their (R,) non-negative weights.
            size: Unused; the masks have the size of the original image.

        Returns:
            The (H, W) objectness.

        Raises:
            InputError: If the proposals have no masks.
        """
        if proposals.members is None or proposals.superpixels is None:
            raise InputError("SegmentPrior requires proposals that have masks, but got only boxes")
        superpixel_map = _to_tensor(proposals.superpixels, weights.device).long()
        members = _to_tensor(proposals.members, weights.device)
        return compute_segment_objectness(members, weights, superpixel_map)


def _to_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy an array to `device`."""
    if array.dtype.kind == "u":  # imported superpixels may be uint16, which torch 2.1 lacks
        array = array.astype(np.int32)
    return torch.tensor(array).to(device)
