"""A patch that adds whole-image post-processing to mmseg's `EncoderDecoder`."""

from typing import Any

from mmengine.structures import PixelData
from mmseg.models import EncoderDecoder
from mmseg.structures import SegDataSample

from mmwsl.structures.decode_head import WholeImageDecodeHead


def patch_encoder_decoder() -> None:
    """Make `EncoderDecoder` call the `compute_label_scores` of a `WholeImageDecodeHead`.

    mmseg has no hook between the merging of sliding windows and the argmax, and a subclass would
    stop the heads from being drop-in. Segmentors with other heads behave as before.
    """
    EncoderDecoder.postprocess_result = _postprocess_result


def _postprocess_result(self: EncoderDecoder, *args: Any, **kwargs: Any) -> list[SegDataSample]:
    """Run mmseg's post-processing, and then replace its labels with those of the head."""
    samples = super(EncoderDecoder, self).postprocess_result(*args, **kwargs)
    if not isinstance(self.decode_head, WholeImageDecodeHead):
        return samples
    for sample in samples:
        scores = self.decode_head.compute_label_scores(sample.seg_logits.data, sample)
        sample.pred_sem_seg = PixelData(data=scores.max(dim=0, keepdim=True).indices)
        # `SegTTAModel` averages the softmax of these logits.
        sample.seg_logits = PixelData(data=scores.clamp(min=1e-30).log())
    return samples
