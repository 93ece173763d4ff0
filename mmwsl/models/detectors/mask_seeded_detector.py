"""A detector that predicts tags, masks and boxes from one forward pass of its backbone.

Shapes: N images, R regions, C classes, K = C + 1 labels with the background first.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmdet.models import FastRCNN
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample, SampleList
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import box_area

from mmwsl.models.decode_heads.prior_tag_head import PriorTagHead
from mmwsl.models.detectors.base import (
    RawPrediction,
    RawPredictionDetector,
    average_raw_predictions,
)
from mmwsl.models.utils.data_samples import (
    crop_padding,
    map_boxes_to_original,
    pack_mmdet_mask,
    undo_flip,
)
from mmwsl.models.utils.tensor_cache import TensorCache
from mmwsl.models.utils.training import has_trainable_params
from mmwsl.ops.pseudo_masks import resize_maps
from mmwsl.ops.seed_boxes import extract_component_seeds, extract_mask_seeds


@MODELS.register_module()
class MaskSeededDetector(FastRCNN, RawPredictionDetector):
    """A FastRCNN whose seed boxes enclose the connected components of self-trained masks.

    A prediction has `pred_instances`, `pred_sem_seg` and (C,) `pred_tags`. As mmdet's visualizer
    expects, `pred_sem_seg` uses the class indices of the boxes, and -1 for the background.

    Args:
        mask_head: The config of a `SelfTrainedHead`. Its `num_classes` is set from `roi_head`.
        min_seed_share: The minimum area of a component that becomes a seed, as a fraction of the
            largest component of its class, or with `split_instances` of the mean one.
        split_instances: Whether to split a component into adjacent instances at its necks.
        mask_proposals: At test time, the maximum number of instances of the predicted mask that are
            scored as further proposals. They cover the objects that are too small for Edge Boxes.
        **kwargs: The arguments of mmdet's `FastRCNN`: `backbone`, `neck`, `roi_head`, `train_cfg`,
            `test_cfg`, `data_preprocessor` and `init_cfg`. `roi_head` must be a `SeededRoIHead` or
            a `RoIHeadEnsemble`.
    """

    def __init__(
        self,
        mask_head: dict,
        min_seed_share: float = 0.25,
        split_instances: bool = False,
        mask_proposals: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.min_seed_share = min_seed_share
        self.split_instances = split_instances
        self.mask_proposals = mask_proposals
        self._seed_cache = TensorCache(max_bytes=1e8)
        num_labels = self.roi_head.num_classes + 1
        self.masks = MODELS.build({**mask_head, "num_classes": num_labels, "_scope_": "mmseg"})

    def loss(self, inputs: Tensor, samples: SampleList) -> dict[str, Tensor]:
        """Compute the losses of the submodules that have trainable parameters.

        Args:
            inputs: (N, 3, H, W) normalized images.
            samples: N data samples, each with `proposals`, (C,) `tags` and the resized image
                `img`. While `roi_head` is trained, their `seeds` field is set.

        Returns:
            The scalar losses of the mask head and of `roi_head`, by name.
        """
        x = self.extract_feat(inputs)
        losses = self.masks.loss(x, samples)
        if has_trainable_params(self.masks):
            self._seed_cache.clear()
        if has_trainable_params(self.roi_head):
            for index, sample in enumerate(samples):
                image_features = [level[index, None].detach() for level in x]
                sample.seeds = self._get_seeds(image_features, sample)
            losses |= self.roi_head.loss(x, [sample.proposals for sample in samples], samples)
        return losses

    def predict(self, inputs: Tensor, samples: SampleList, rescale: bool = True) -> SampleList:
        """Predict the boxes, the mask and the tags of each image.

        Args:
            inputs: (N, 3, H, W) normalized images.
            samples: N data samples, each with `proposals`.
            rescale: Ignored: results are always in the coordinate system of the original image.

        Returns:
            `samples`, with the fields that `postprocess_predictions` sets.
        """
        return [
            self.postprocess_predictions(sample, raw_prediction)
            for sample, raw_prediction in zip(samples, self.predict_raw(inputs, samples))
        ]

    def predict_raw(self, inputs: Tensor, samples: SampleList) -> list[RawPrediction]:
        """Compute the tensors that test-time augmentation averages.

        Args:
            inputs: (N, 3, H, W) normalized images.
            samples: N data samples, each with `proposals`.

        Returns:
            Per image: (R, 4) xyxy boxes in the original image, their (R, C) scores, (K, h, w) mask
                logits at the mask head's refinement size, (C,) tag probabilities, the tag head's
                (h, w) background logits, and the boxes and scores of the mask proposals, whose
                number differs between views.
        """
        x = self.extract_feat(inputs)
        proposals = [sample.proposals for sample in samples]
        region_predictions = self.roi_head.predict_region_scores(x, proposals)
        tag_head = self.masks.tag_head
        raw_predictions: list[RawPrediction] = []
        for index, ((boxes, scores), logits, class_maps, sample) in enumerate(
            zip(region_predictions, self.masks(x), tag_head(x), samples)
        ):
            logits = crop_padding(logits, sample)
            mask_boxes, mask_scores = boxes[:0], scores[:0]
            if len(instances := self._propose_from_mask(logits, sample)):
                features = [level[index, None] for level in x]
                [(mask_boxes, mask_scores)] = self.roi_head.predict_region_scores(
                    features, [instances]
                )
            size = self.masks.get_refinement_size(sample.ori_shape)
            logits = resize_maps(undo_flip(logits, sample), size)
            class_maps = crop_padding(class_maps, sample)
            (tags,) = tag_head.predict_tag_probabilities(class_maps[None])
            background = resize_maps(undo_flip(class_maps[:1], sample), size)[0]
            boxes, mask_boxes = (map_boxes_to_original(b, sample) for b in (boxes, mask_boxes))
            raw_predictions.append(
                (boxes, scores, logits, tags, background, mask_boxes, mask_scores)
            )
        return raw_predictions

    def merge_raw_predictions(self, views: Sequence[RawPrediction]) -> RawPrediction:
        """Average the predictions of several views, and concatenate their mask proposals.

        Args:
            views: Results of `predict_raw` for one image.

        Returns:
            One raw prediction.
        """
        means = average_raw_predictions([view[:-2] for view in views])
        return *means, *map(torch.cat, zip(*(view[-2:] for view in views)))

    def postprocess_predictions(
        self, sample: DetDataSample, raw_prediction: RawPrediction
    ) -> DetDataSample:
        """Refine the mask and apply NMS to the boxes of one image.

        Args:
            sample: The image's data sample, which is modified in place. If it has (C,)
                `known_tags`, which only export sets, the mask is restricted to those classes.
            raw_prediction: One result of `predict_raw`, or of `merge_raw_predictions`.

        Returns:
            `sample`, with `pred_instances`, (1, H, W) `pred_sem_seg` and (C,) `pred_tags`. With a
                `PriorTagHead`, it also has the (h, w) probabilities `pred_foreground`.
        """
        boxes, scores, logits, tags, background, mask_boxes, mask_scores = raw_prediction
        boxes, scores = torch.cat([boxes, mask_boxes]), torch.cat([scores, mask_scores])
        if "known_tags" in sample:
            is_excluded = torch.tensor([False, *(sample.known_tags == 0)], device=logits.device)
            logits = logits.masked_fill(is_excluded[:, None, None], -torch.inf)
        labels, probabilities = self.masks.refine_logits(logits, sample)
        sample.pred_sem_seg = pack_mmdet_mask(labels[probabilities.max(dim=0).indices])
        sample.pred_instances = self.roi_head.select_detections(boxes, scores * tags.sqrt())
        sample.pred_tags = tags
        if isinstance(self.masks.tag_head, PriorTagHead):
            sample.pred_foreground = (-background).sigmoid()
        return sample

    def _propose_from_mask(self, logits: Tensor, sample: DetDataSample) -> InstanceData:
        """Return the boxes of the largest instances in (K, h, w) `logits`, in input pixels."""
        if not self.mask_proposals:
            return InstanceData(bboxes=logits.new_zeros(0, 4))
        label_map = logits.max(dim=0).indices
        boxes = extract_component_seeds(label_map, 0, 1, self.split_instances).boxes
        order = box_area(boxes).argsort(descending=True, stable=True)[: self.mask_proposals]
        return InstanceData(bboxes=_scale_to_input(boxes[order], label_map.shape, sample))

    def _get_seeds(self, x: Sequence[Tensor], sample: DetDataSample) -> InstanceData:
        """Return one image's seeds. While the mask head is frozen, they are cached per view."""

        def compute_seed_rows() -> Tensor:
            """Return (S, 5) rows: an xyxy box in the pixels of the input image, and its label."""
            labels, probabilities = self.masks.average_mask_probabilities(x, sample)
            present_labels = (np.flatnonzero(sample.tags == 1) + 1).tolist()
            seeds = extract_mask_seeds(
                probabilities, labels, present_labels, self.min_seed_share, self.split_instances
            )
            boxes = _scale_to_input(seeds.boxes, probabilities.shape[1:], sample)
            return torch.column_stack([boxes, seeds.labels])

        # The channel sums of the last feature map identify the view.
        channel_sums = x[-1].float().sum(dim=1).flatten()
        cache_key = torch.cat([channel_sums, channel_sums.new_tensor(sample.tags)])
        rows = self._seed_cache.get_or_compute(cache_key, compute_seed_rows)
        # mmdet's instance labels are class indices, which exclude the background.
        return InstanceData(bboxes=rows[:, :4], labels=rows[:, 4].long() - 1)


def _scale_to_input(boxes: Tensor, mask_shape: Sequence[int], sample: DetDataSample) -> Tensor:
    """Scale (R, 4) boxes from a mask of `mask_shape` to the pixels of the sample's input image."""
    scale_xy = np.divide(sample.img_shape, mask_shape)[::-1]
    return boxes * boxes.new_tensor(np.tile(scale_xy, 2))
