"""Seed miners, which select the pseudo ground truth of one class among an image's R regions.

A miner is any registered callable with the signature `(scores, boxes=)`. The algorithms are in
`mmwsl.ops.mining`.
"""

from dataclasses import dataclass

from mmdet.registry import MODELS
from torch import Tensor

from mmwsl.ops.mining import select_graph_centers, select_mist_seeds, select_top_region


@MODELS.register_module()
class OICRMiner:
    """A miner that selects the highest-scoring region (Tang et al., CVPR 2017)."""

    def __call__(self, scores: Tensor, boxes: Tensor) -> Tensor:
        """Select the seeds of one class.

        Args:
            scores: (R,) non-negative scores, or -1 for a region that must not be selected.
            boxes: (R, 4) xyxy boxes. This miner does not use them.

        Returns:
            An (R,) bool mask of the seeds.
        """
        return select_top_region(scores)


@MODELS.register_module()
@dataclass
class PCLMiner:
    """A miner that selects the graph centers of the high-scoring regions (Tang et al., TPAMI 2018).

    Args:
        iou: Two regions are connected in the graph if their IoU exceeds this value.
        max_seeds: The maximum number of seeds per class.
    """

    iou: float = 0.4
    max_seeds: int = 5

    def __call__(self, scores: Tensor, boxes: Tensor) -> Tensor:
        """Select the seeds of one class.

        Args:
            scores: (R,) non-negative scores, or -1 for a region that must not be selected.
            boxes: (R, 4) xyxy boxes.

        Returns:
            An (R,) bool mask of the seeds.
        """
        return select_graph_centers(scores, boxes, self.iou, self.max_seeds)


@MODELS.register_module()
@dataclass
class MISTMiner:
    """A miner that selects the top regions that overlap no better one (Ren et al., CVPR 2020).

    Args:
        share: The fraction of the regions, in order of score, that are candidates.
        iou: A candidate is a seed if its IoU with every higher-scoring one is below this value.
    """

    share: float = 0.15
    iou: float = 0.2

    def __call__(self, scores: Tensor, boxes: Tensor) -> Tensor:
        """Select the seeds of one class.

        Args:
            scores: (R,) non-negative scores, or -1 for a region that must not be selected.
            boxes: (R, 4) xyxy boxes.

        Returns:
            An (R,) bool mask of the seeds.
        """
        return select_mist_seeds(scores, boxes, self.share, self.iou)
