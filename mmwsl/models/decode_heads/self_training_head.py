"""A decode head that is supervised by the pseudo-masks that it generates from image tags.

Shapes: N images, C classes, K = C + 1 labels with the background first, P classes that an image's
tags do not exclude, and (N, D, h, w) feature maps.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.model import BaseModule
from mmengine.structures import BaseDataElement
from mmseg.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, pixel_shuffle

from mmwsl.images.original import get_original_image
from mmwsl.models.necks.linear_projection import Project
from mmwsl.models.utils.data_samples import crop_padding, stack_tags
from mmwsl.models.utils.tensor_cache import TensorCache
from mmwsl.models.utils.training import has_trainable_params
from mmwsl.ops.losses import compute_mask_loss
from mmwsl.ops.pseudo_masks import refine_with_pamr, resize_maps
from mmwsl.structures.decode_head import WholeImageDecodeHead
from mmwsl.utils.errors import InputError

_LOGIT_SCALE = 2  # the resolution of the student's logits, relative to the feature map
_GUIDE_SCALE = 2 * _LOGIT_SCALE  # the same for the guide image that refines pseudo-masks
_MIN_LABEL_PROB = 0.2  # a label whose peak probability is lower is excluded from refinement


@MODELS.register_module()
class SelfTrainedHead(BaseModule, WholeImageDecodeHead):
    """A `decode_head` in which `tag_head` supervises `masker`, and `masker` supervises `student`.

    Only the student predicts masks. A submodule contributes a loss only while it has trainable
    parameters, so a `StageHook` can train the three in sequence. Training requires 'img' and 'tags'
    in the `meta_keys` of the pipeline.

    Args:
        num_classes: K, including the background.
        in_channels: The number of channels of each feature map that the student reads.
        tag_head: The config of a `PriorTagHead`, an `ILPDecodeHead` or a `TagHeadMean`, without
            `num_classes`.
        masker: The config of a `PseudoMasker`.
        in_index: The indices of the feature maps that the student reads. None selects all.
        channels: The width of the student's hidden layer.
        absent_weight: The weight of the cross-entropy over all K labels, relative to the one over
            the background and the tagged classes. See `mmwsl.ops.losses.compute_mask_loss`.
        edge_side: The long side, in pixels, at which PAMR aligns a prediction with image edges.
    """

    align_corners = False

    def __init__(
        self,
        num_classes: int,
        in_channels: Sequence[int],
        tag_head: dict,
        masker: dict,
        in_index: Sequence[int] | None = None,
        channels: int = 128,
        absent_weight: float = 0.1,
        edge_side: int = 192,
    ) -> None:
        super().__init__()
        self.num_classes = self.out_channels = num_classes
        self.absent_weight = absent_weight
        self.edge_side = edge_side
        self.tag_head = MODELS.build({**tag_head, "num_classes": num_classes})
        self.masker = MODELS.build(masker)
        self.student = _Student(Project(in_channels, channels, in_index), num_classes)
        self._pseudo_mask_cache = TensorCache(max_bytes=2e8)  # about 5,000 images

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """Compute the student's logits.

        Args:
            inputs: (N, D, h, w) feature maps.

        Returns:
            (N, K, 2h, 2w) logits.
        """
        return self.student(inputs)

    def loss(
        self, inputs: Sequence[Tensor], samples: Sequence[BaseDataElement], train_cfg: Any = None
    ) -> dict[str, Tensor]:
        """Compute the loss of each submodule that has trainable parameters.

        Args:
            inputs: (N, D, h, w) feature maps.
            samples: N data samples, each with (C,) `tags` and the resized image `img`.
            train_cfg: The model's training config, which is passed to `tag_head`.

        Returns:
            The scalars `loss_tags` (for `tag_head`), `loss_foreground` (for `masker`) and
                `loss_mask` (for `student`). Those of frozen submodules are omitted.
        """
        train_tag_head = has_trainable_params(self.tag_head)
        train_masker = has_trainable_params(self.masker)
        train_student = has_trainable_params(self.student)
        losses = self.tag_head.loss(inputs, samples, train_cfg) if train_tag_head else {}
        if train_tag_head or train_masker:
            self._pseudo_mask_cache.clear()
        if not train_masker and not train_student:
            return losses

        batch_class_maps = self.tag_head(inputs)
        batch_logits = self(inputs) if train_student else None
        foreground_losses, mask_losses = [], []
        for index, sample in enumerate(samples):
            features = [crop_padding(level[index], sample).detach() for level in inputs]
            labels = self.get_candidate_labels(sample, batch_class_maps.device)
            class_maps = crop_padding(batch_class_maps[index], sample).detach()[labels[1:]]
            if train_masker:
                foreground_losses.append(self.masker.loss(features, class_maps))
            if batch_logits is not None:
                targets = self._get_targets(features, class_maps, sample)
                logits = batch_logits[index, :, : targets.shape[1], : targets.shape[2]]
                mask_losses.append(compute_mask_loss(logits, targets, labels, self.absent_weight))
        if foreground_losses:
            losses["loss_foreground"] = torch.stack(foreground_losses).mean()
        if mask_losses:
            losses["loss_mask"] = torch.stack(mask_losses).mean()
        return losses

    @torch.no_grad()
    def average_mask_probabilities(
        self, inputs: Sequence[Tensor], sample: BaseDataElement
    ) -> tuple[Tensor, Tensor]:
        """Average the student's prediction and the pseudo-mask of one training image.

        The two have their errors at different locations.

        Args:
            inputs: (1, D, h, w) feature maps.
            sample: The image's data sample, with (C,) `tags` and the resized image `img`.

        Returns:
            The (P + 1,) labels of `get_candidate_labels`, and their (P + 1, 2h, 2w) probabilities
                without padding.
        """
        labels, targets = self.compute_pseudo_mask(inputs, sample)
        logits = self(inputs)[0, labels, : targets.shape[1], : targets.shape[2]]
        return labels, (logits.float().softmax(dim=0) + targets) / 2

    @torch.no_grad()
    def compute_pseudo_mask(
        self, inputs: Sequence[Tensor], sample: BaseDataElement
    ) -> tuple[Tensor, Tensor]:
        """Compute the pseudo-mask of one training image, which is the student's target.

        Args:
            inputs: (1, D, h, w) feature maps.
            sample: The image's data sample, with (C,) `tags` and the resized image `img`.

        Returns:
            The (P + 1,) labels of `get_candidate_labels`, and their (P + 1, 2h, 2w) probabilities
                without padding.
        """
        labels = self.get_candidate_labels(sample, inputs[0].device)
        features = [crop_padding(level[0], sample) for level in inputs]
        class_maps = crop_padding(self.tag_head(inputs)[0], sample)[labels[1:]]
        return labels, self._get_targets(features, class_maps, sample)

    def get_candidate_labels(self, sample: BaseDataElement, device: torch.device) -> Tensor:
        """Return the labels that may occur in a training image.

        Args:
            sample: A data sample with (C,) `tags`.
            device: The device of the result.

        Returns:
            (P + 1,) labels: 0 for the background, then those of the present and ignored classes.
        """
        (tags,) = stack_tags([sample], self.num_classes - 1, torch.device("cpu"))
        return torch.cat([torch.zeros(1, dtype=torch.long), tags.nonzero()[:, 0] + 1]).to(device)

    def predict(self, inputs: Sequence[Tensor], metas: Sequence[dict], test_cfg: Any) -> Tensor:
        """Compute the student's logits at the input resolution, as mmseg's decode heads do.

        Args:
            inputs: (N, D, h, w) feature maps.
            metas: The metainfo of each image, with `img_shape` and optionally `pad_shape`.
            test_cfg: Unused; `EncoderDecoder` passes it.

        Returns:
            (N, K, H, W) logits at the size of the padded input or of the sliding window.
        """
        size = metas[0]["img_shape"]
        if not isinstance(size, torch.Size):  # mmseg passes a torch.Size for a sliding window
            size = metas[0].get("pad_shape") or size
        return interpolate(self(inputs), size[:2], mode="bilinear")

    def compute_label_scores(self, logits: Tensor, sample: BaseDataElement) -> Tensor:
        """Convert the logits of one image to probabilities that are aligned with its edges.

        Args:
            logits: (K, H, W) logits at the size of the original image.
            sample: The image's data sample, which provides the original image.

        Returns:
            (K, H, W) probabilities, which are 0 for the labels that refinement excludes.
        """
        labels, probabilities = self.refine_logits(logits, sample)
        scores = probabilities.new_zeros(len(logits), *probabilities.shape[1:])
        return scores.index_copy_(0, labels, probabilities)

    def refine_logits(self, logits: Tensor, sample: BaseDataElement) -> tuple[Tensor, Tensor]:
        """Select the probable labels of one image, and align their maps with its edges by PAMR.

        Args:
            logits: (K, h, w) logits at any resolution, without padding or flip.
            sample: The image's data sample, which provides the (H, W, 3) original image.

        Returns:
            The (L,) selected labels, of which there is at least one, and their (L, H, W)
                probabilities.
        """
        image = get_original_image(sample.metainfo)
        size = self.get_refinement_size(image.shape)
        probabilities = logits.float().softmax(dim=0)
        peaks = probabilities.amax(dim=(1, 2))
        labels = (peaks >= peaks.max().clamp(max=_MIN_LABEL_PROB)).nonzero()[:, 0]
        guide = build_guide_image(image, size, logits.device)
        refined = refine_with_pamr(probabilities[labels], guide)
        return labels, resize_maps(refined, image.shape[:2])

    def get_refinement_size(self, shape: Sequence[int]) -> tuple[int, int]:
        """Return the size at which the prediction for an image is refined.

        Args:
            shape: The shape of the original image, starting with its height and width.

        Returns:
            The height and width with the image's aspect ratio and a long side of `edge_side`.
        """
        scale_factor = self.edge_side / max(shape[:2])
        return max(1, round(shape[0] * scale_factor)), max(1, round(shape[1] * scale_factor))

    def _get_targets(
        self, features: Sequence[Tensor], class_maps: Tensor, sample: BaseDataElement
    ) -> Tensor:
        """Return one image's pseudo-mask, at the resolution of the student's logits."""
        if "img" not in sample:
            raise InputError(
                "SelfTrainedHead requires 'img' in the meta_keys of the pipeline's last transform"
            )
        height, width = class_maps.shape[1:]
        guide_size = height * _GUIDE_SCALE, width * _GUIDE_SCALE

        def compute_targets() -> Tensor:
            guide = build_guide_image(sample.img, guide_size, class_maps.device)
            pseudo_mask = self.masker(features, class_maps, guide)
            return avg_pool2d(pseudo_mask, _GUIDE_SCALE // _LOGIT_SCALE)

        return self._pseudo_mask_cache.get_or_compute(class_maps, compute_targets)


class _Student(nn.Module):
    """A two-layer MLP that predicts a 2 x 2 block of logits per feature-map location."""

    def __init__(self, hidden: Project, num_labels: int) -> None:
        super().__init__()
        self.hidden = hidden
        self.output = nn.Linear(hidden.linear.out_features, num_labels * _LOGIT_SCALE**2)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """Map the (N, D, h, w) feature maps `inputs` to (N, K, 2h, 2w) logits."""
        logits = self.output(self.hidden(inputs)[0].permute(0, 2, 3, 1))
        return pixel_shuffle(logits.permute(0, 3, 1, 2).contiguous(), _LOGIT_SCALE)


def build_guide_image(image: np.ndarray, size: tuple[int, int], device: torch.device) -> Tensor:
    """Resize an image and convert it to the tensor that guides PAMR.

    Args:
        image: An (H, W, 3) image.
        size: The height and width of the result.
        device: The device of the result.

    Returns:
        A float32 (3, height, width) tensor with the value range of `image`.
    """
    resized = cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)
    return torch.from_numpy(resized).to(device).permute(2, 0, 1).float().contiguous()
