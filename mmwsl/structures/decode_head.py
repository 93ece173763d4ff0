"""The interface of a decode head that post-processes the logits of a whole image."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor


class WholeImageDecodeHead(ABC):
    """A decode head whose labels are not the argmax of its logits.

    mmseg passes a head one sliding window at a time, but the image-level prior and the smoothing
    priors need the whole image. `mmwsl.compat` makes `EncoderDecoder` call `compute_label_scores`
    after it has merged the windows.
    """

    @abstractmethod
    def compute_label_scores(self, logits: "Tensor", sample: Any) -> "Tensor":
        """Convert the logits of one image to scores whose argmax is the segmentation.

        Args:
            logits: (K, H, W) logits at the size of the original image, background first.
            sample: The image's data sample.

        Returns:
            (K, H, W) non-negative scores.
        """
