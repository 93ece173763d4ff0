"""The base class of the RoI heads, which converts region scores to detections.

Shapes: N images, R regions per image, C classes. Boxes are xyxy, in pixels.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmengine.model import BaseModule
from mmengine.structures import InstanceData
from torch import Tensor

from mmwsl.models.utils.data_samples import map_boxes_to_original
from mmwsl.ops.nms import select_detections


class BaseWeakRoIHead(BaseModule, ABC):
    """The base class of weakly supervised RoI heads for mmdet's FastRCNN.

    A subclass implements `loss` and `predict_region_scores`.

    Args:
        num_classes: C, excluding the background.
        bbox_roi_extractor: The config of the RoI extractor, such as an `SPPRoIExtractor`.
        region_mlp: The config of a `RegionMLP`.
        refinement: The config of a `RefinementHead` without `in_features` and `num_classes`, or
            None for no refinement.
        train_cfg: Unused; FastRCNN passes it.
        test_cfg: The post-processing settings, which FastRCNN takes from its `test_cfg.rcnn`:
            `score_thr`, `nms.iou_threshold` or `nms.sigma` (soft NMS), `max_per_img` and
            `vote_iou` (box voting). See `mmwsl.ops.nms.select_detections`.
    """

    with_bbox, with_mask, with_shared_head = True, False, False

    def __init__(
        self,
        num_classes: int,
        bbox_roi_extractor: dict,
        region_mlp: dict,
        refinement: dict | None = None,
        train_cfg: dict | None = None,
        test_cfg: dict | None = None,
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.test_cfg: dict = dict(score_thr=1e-4, nms={}, max_per_img=300)
        self.test_cfg.update(test_cfg or {})
        self.bbox_roi_extractor = MODELS.build(bbox_roi_extractor)
        self.region_mlp = MODELS.build(region_mlp)
        sizes = dict(in_features=self.region_mlp.out_features, num_classes=num_classes)
        self.refinement = refinement and MODELS.build({**refinement, **sizes})

    @abstractmethod
    def loss(
        self, x: Sequence[Tensor], proposals: Sequence[InstanceData], samples: SampleList
    ) -> dict[str, Tensor]:
        """Compute the training losses.

        Args:
            x: (N, D, h, w) feature maps.
            proposals: Per image, the (R, 4) `bboxes` of its proposals.
            samples: N data samples.

        Returns:
            The scalar losses, by name.
        """

    @abstractmethod
    def predict_region_scores(
        self, x: Sequence[Tensor], proposals: Sequence[InstanceData]
    ) -> list[tuple[Tensor, Tensor]]:
        """Predict a box and class scores for every proposal, before NMS.

        Args:
            x: (N, D, h, w) feature maps.
            proposals: Per image, the (R, 4) `bboxes` of its proposals.

        Returns:
            Per image, (R, 4) boxes and their (R, C) scores, in the order of the proposals.
        """

    def forward(
        self,
        x: Sequence[Tensor],
        proposals: Sequence[InstanceData],
        samples: SampleList | None = None,
    ) -> tuple[Tensor, ...]:
        """Compute the class scores of every proposal, for mmdet's 'tensor' mode.

        Args:
            x: (N, D, h, w) feature maps.
            proposals: Per image, the (R, 4) `bboxes` of its proposals.
            samples: Unused; FastRCNN passes it.

        Returns:
            Per image, (R, C) scores.
        """
        return tuple(scores for _, scores in self.predict_region_scores(x, proposals))

    def predict(
        self,
        x: Sequence[Tensor],
        proposals: Sequence[InstanceData],
        samples: SampleList,
        rescale: bool = False,
    ) -> list[InstanceData]:
        """Detect the objects in each image.

        Args:
            x: (N, D, h, w) feature maps.
            proposals: Per image, the (R, 4) `bboxes` of its proposals.
            samples: N data samples.
            rescale: Whether to map the boxes to the coordinate system of the original image.

        Returns:
            Per image, the result of `select_detections`.
        """
        detections = []
        for (boxes, scores), sample in zip(self.predict_region_scores(x, proposals), samples):
            if rescale:
                boxes = map_boxes_to_original(boxes, sample)
            detections.append(self.select_detections(boxes, scores))
        return detections

    def select_detections(self, boxes: Tensor, scores: Tensor) -> InstanceData:
        """Apply the score threshold, NMS and box voting of `test_cfg` to one image.

        Args:
            boxes: (R, 4) boxes.
            scores: Their (R, C) scores.

        Returns:
            M detections by descending score, with (M, 4) `bboxes`, (M,) `scores` and (M,)
                `labels`. The metainfo `tags` holds the (C,) image-level scores.
        """
        cfg = self.test_cfg
        # WSDDN's region scores sum to the image score; a refinement head's are probabilities.
        tags = scores.amax(dim=0) if self.refinement else scores.sum(dim=0).clamp(max=1)
        boxes, scores, labels = select_detections(
            boxes,
            scores,
            cfg["score_thr"],
            cfg["nms"].get("iou_threshold", 0.4),
            cfg["max_per_img"],
            cfg.get("vote_iou"),
            cfg["nms"].get("sigma"),
        )
        return InstanceData(
            bboxes=boxes, scores=scores, labels=labels, metainfo=dict(tags=tags.detach())
        )
