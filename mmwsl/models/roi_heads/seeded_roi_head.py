"""An RoI head that is supervised by the seed boxes in its data samples.

Shapes: N images, R regions per image, C classes. Boxes are xyxy.
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmengine.structures import InstanceData
from torch import Tensor

from mmwsl.models.roi_heads.base_roi_head import BaseWeakRoIHead
from mmwsl.models.utils.training import average_losses
from mmwsl.ops.feature_augmentation import (
    FeatureSample,
    duplicate_object,
    flip_sample,
    sample_boxes,
)
from mmwsl.ops.seed_boxes import Seeds
from mmwsl.utils.errors import InputError

_POOLING_CHUNK_SIZE = 128  # regions per pooling call at test time, to fit in the CPU cache


@MODELS.register_module()
class SeededRoIHead(BaseWeakRoIHead):
    """An RoI head that classifies and regresses proposals, with seed boxes as ground truth.

    Args:
        neck: The config of a neck, such as `Project`, that outputs the feature map to be pooled.
        seeds: The field of a data sample that holds the seeds' `bboxes` and `labels`.
            `MaskSeededDetector` sets 'seeds'. In mmdet's FastRCNN, 'gt_instances' selects the boxes
            of the dataset, such as the pseudo-labels from `mmwsl export`.
        regions: The number of regions that are sampled per training image.
        doubling: The probability that one object of a training image is duplicated in the feature
            map. See `mmwsl.ops.feature_augmentation.duplicate_object`.
        rescored: At test time, the number of highest-scoring regions that are pooled and scored
            again at their regressed boxes. The other regions score 0.
        **kwargs: The arguments of `BaseWeakRoIHead`: `num_classes`, `bbox_roi_extractor` (a
            `GridRoIExtractor`), `region_mlp`, `refinement` (required), `train_cfg` and `test_cfg`.
    """

    refinement: Any

    def __init__(
        self,
        neck: dict,
        seeds: str = "seeds",
        regions: int = 64,
        doubling: float = 0.5,
        rescored: int = 100,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.neck = MODELS.build(neck)
        self.seeds = seeds
        self.regions = regions
        self.doubling = doubling
        self.rescored = rescored

    def loss(
        self, x: Sequence[Tensor], proposals: Sequence[InstanceData], samples: SampleList
    ) -> dict[str, Tensor]:
        """Augment each image's feature map, sample regions from it and compute their losses.

        Args:
            x: (N, D, h, w) feature maps.
            proposals: Per image, the (R, 4) `bboxes` of its proposals, in pixels.
            samples: N data samples, each with the field that `seeds` names.

        Returns:
            The scalar losses of `RefinementHead.loss_from_seeds`, averaged over the images.

        Raises:
            InputError: If a sample lacks the field that `seeds` names.
        """
        if any(self.seeds not in sample for sample in samples):
            raise InputError(
                f"SeededRoIHead requires the field {self.seeds!r} in every data sample: use it in "
                "a MaskSeededDetector, or load pseudo-labels and set seeds='gt_instances'"
            )
        stride = self.bbox_roi_extractor.stride
        per_image_losses = []
        for feature_map, regions, sample in zip(self._project_features(x), proposals, samples):
            seeds = _convert_to_seeds(sample.get(self.seeds), stride)
            augmented = FeatureSample(feature_map, regions.bboxes / stride, seeds)
            if torch.rand(()) < self.doubling:
                augmented = duplicate_object(augmented)
            if torch.rand(()) < 0.5:
                augmented = flip_sample(augmented)
            boxes = sample_boxes(augmented, self.regions, self.refinement.fg_iou)
            features = self._extract_roi_feats(augmented.features, boxes)
            losses = self.refinement.loss_from_seeds(features, boxes, augmented.seeds)
            per_image_losses.append(losses)
        return average_losses(per_image_losses)

    def predict_region_scores(
        self, x: Sequence[Tensor], proposals: Sequence[InstanceData]
    ) -> list[tuple[Tensor, Tensor]]:
        """Regress and score every proposal, and repeat both for the highest-scoring ones.

        Args:
            x: (N, D, h, w) feature maps.
            proposals: Per image, the (R, 4) `bboxes` of its proposals, in pixels.

        Returns:
            Per image, (R, 4) boxes in pixels and their (R, C) scores, in the order of the
                proposals. At most `rescored` regions have nonzero scores.
        """
        stride = self.bbox_roi_extractor.stride
        predictions = []
        for feature_map, regions in zip(self._project_features(x), proposals):
            boxes, scores = self._refine_boxes(feature_map, regions.bboxes / stride)
            top_indices = scores.sum(dim=1).topk(min(self.rescored, len(scores))).indices
            boxes[top_indices], top_scores = self._refine_boxes(feature_map, boxes[top_indices])
            scores = torch.zeros_like(scores).index_copy_(0, top_indices, top_scores)
            predictions.append((boxes * stride, scores))
        return predictions

    def _project_features(self, x: Sequence[Tensor]) -> Tensor:
        """Project the backbone features and return a channels-last (N, h, w, D) tensor."""
        return self.neck(x)[0].permute(0, 2, 3, 1)

    def _extract_roi_feats(self, feature_map: Tensor, boxes: Tensor) -> Tensor:
        """Return the fc7 features of (R, 4) boxes in the coordinates of an (h, w, D) map."""
        pooled = self.bbox_roi_extractor.pool_boxes(feature_map, boxes)
        return self.region_mlp(pooled, torch.ones_like(boxes[:, 0]))

    def _refine_boxes(self, feature_map: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the regressed boxes, clipped to the feature map, and their (R, C) scores."""
        chunks = boxes.split(_POOLING_CHUNK_SIZE)
        features = torch.cat([self._extract_roi_feats(feature_map, chunk) for chunk in chunks])
        boxes, scores = self.refinement(features, boxes)
        height, width = feature_map.shape[:2]
        return boxes.clamp(min=0).minimum(boxes.new_tensor([width, height] * 2)), scores


def _convert_to_seeds(instances: InstanceData, stride: int) -> Seeds:
    """Convert mmdet instances to seeds of weight 1 in feature-map coordinates."""
    boxes, labels = instances.bboxes / stride, instances.labels + 1
    if not len(boxes):  # one empty seed with the background label makes every region background
        boxes, labels = boxes.new_zeros(1, 4), labels.new_zeros(1)
    return Seeds(boxes, labels, torch.ones_like(boxes[:, 0]))
