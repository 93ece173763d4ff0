"""MIL segmentation (Pinheiro and Collobert, 2015) as a `decode_head` for mmseg's EncoderDecoder.

Shapes: N images, C classes, K = C + 1 labels with the background first.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from mmseg.models.decode_heads import FCNHead
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample
from torch import Tensor

from mmwsl.models.task_modules.threshold_postprocessor import ThresholdPostprocessor
from mmwsl.models.utils.data_samples import build_valid_mask, stack_tags
from mmwsl.ops.losses import compute_multi_label_loss, compute_single_label_loss
from mmwsl.structures.decode_head import WholeImageDecodeHead
from mmwsl.utils.errors import InputError
from mmwsl.utils.text import format_items

# Added to the class logits, so that training starts with most locations as background.
_CLASS_LOGIT_OFFSET = -3.0


@MODELS.register_module()
class ILPDecodeHead(FCNHead, WholeImageDecodeHead):
    """A convolutional head with one score map per label, supervised by image tags through pooling.

    Args:
        num_classes: K, including the background, as everywhere in mmseg.
        pooling: The config of the global pooling: `LSEPool`, `MeanPool` or `MaxPool`. The default
            is `LSEPool` with r = 5.
        multi_label: If True, each class has an independent sigmoid loss, and the background logit
            is 0 at every location. If False, the paper's softmax loss is used: an image has at most
            one tag, and the background map is learned from the images without tags.
        image_prior: Whether to multiply each class's map by its predicted image-level probability
            at test time.
        thresholds: The score that a pixel's best class must exceed, or the pixel is background:
            one value in [0, 1] for all classes, or C values.
        priors: The configs of the smoothing priors, which are applied in order at test time.
        concat_input: Whether `FCNHead` concatenates its input to the output of its convolutions.
        **kwargs: The arguments of mmseg's `FCNHead`, such as `in_channels`, `in_index`,
            `channels`, `num_convs`, `kernel_size` and `dropout_ratio`.
    """

    def __init__(
        self,
        num_classes: int,
        pooling: dict | None = None,
        multi_label: bool = True,
        image_prior: bool = True,
        thresholds: float | Sequence[float] = 0.25,
        priors: Sequence[dict] = (),
        concat_input: bool = False,
        **kwargs: Any,
    ) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # FCNHead only warns about its unused per-pixel loss
            super().__init__(num_classes=num_classes, concat_input=concat_input, **kwargs)
        self.pooling = MODELS.build(pooling or dict(type="LSEPool"))
        self.multi_label = multi_label
        self.image_prior = image_prior
        self.postprocessor = ThresholdPostprocessor(num_classes - 1, thresholds, priors)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """Compute the logits of every label at every feature-map location.

        Args:
            inputs: (N, D, h, w) feature maps.

        Returns:
            (N, K, h, w) logits.
        """
        logits = super().forward(inputs)
        if not self.multi_label:
            return logits
        background_logits = torch.zeros_like(logits[:, :1])
        return torch.cat([background_logits, logits[:, 1:] + _CLASS_LOGIT_OFFSET], dim=1)

    def loss_by_feat(self, logits: Tensor, samples: Sequence[SegDataSample]) -> dict[str, Tensor]:
        """Pool the logits outside the padding, and compare them with the image tags.

        Args:
            logits: (N, K, h, w) logits.
            samples: N data samples, each with (C,) `tags`.

        Returns:
            The scalar `loss_tags`.

        Raises:
            InputError: If `multi_label` is False and an image has several tags.
        """
        tags = stack_tags(samples, self.num_classes - 1, logits.device)
        image_logits = self.pooling(logits, build_valid_mask(samples, logits))
        if self.multi_label:
            return dict(loss_tags=compute_multi_label_loss(image_logits[:, 1:], tags))
        multi_tag_paths = [
            sample.get("img_path") for sample in samples if (sample.tags == 1).sum() > 1
        ]
        if multi_tag_paths:
            raise InputError(
                f"{format_items(multi_tag_paths)} has several tags: set multi_label=True"
            )
        return dict(loss_tags=compute_single_label_loss(image_logits, tags))

    def compute_label_scores(self, logits: Tensor, sample: SegDataSample) -> Tensor:
        """Apply the image-level prior, the thresholds and the smoothing priors to one image.

        Args:
            logits: (K, H, W) logits at the size of the original image.
            sample: The image's data sample. Its (C,) `pred_tags` is set.

        Returns:
            (K, H, W) scores whose argmax is the segmentation.
        """
        class_scores = logits.float().softmax(dim=0)[1:]
        (sample.pred_tags,) = self.predict_tag_probabilities(logits[None])
        if self.image_prior:
            class_scores = class_scores * sample.pred_tags[:, None, None]
        return self.postprocessor(class_scores, sample)

    def predict_tag_probabilities(self, logits: Tensor) -> Tensor:
        """Pool class maps into image-level probabilities.

        Args:
            logits: (N, K, H, W) logits without padding.

        Returns:
            (N, C) probabilities.
        """
        image_logits = self.pooling(logits)
        probabilities = image_logits.sigmoid() if self.multi_label else image_logits.softmax(dim=1)
        return probabilities[:, 1:]
