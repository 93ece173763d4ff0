"""Drop-in replacements for torch layers that are faster in CPU inference.

Each layer inherits its constructor and parameters from the torch layer, and falls back to that
layer's `forward` when the fast path does not apply.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

from mmwsl.ops.cpu.utils import is_cpu_fp32

# Whether `TokenLinear` uses oneDNN. It was measured to be faster than MKL with AVX-512.
_USE_ONEDNN = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)


class HalvingMaxPool(nn.MaxPool2d):
    """A replacement for `nn.MaxPool2d(2, 2)` that skips the argmax indices in CPU inference.

    torch's CPU kernel computes the indices even when no gradient needs them, which is slow.
    Construct this layer only with a kernel size of 2 and a stride of 2.
    """

    def forward(self, feature_maps: Tensor) -> Tensor:
        """Take the maximum of each 2 x 2 window.

        Args:
            feature_maps: The (N, D, H, W) input.

        Returns:
            The (N, D, H // 2, W // 2) maxima.
        """
        if feature_maps.requires_grad or not feature_maps.is_cpu or min(feature_maps.shape[2:]) < 2:
            return super().forward(feature_maps)
        row_maxima = torch.maximum(feature_maps[:, :, :-1:2], feature_maps[:, :, 1::2])
        return torch.maximum(row_maxima[..., :-1:2], row_maxima[..., 1::2])


class TokenLinear(nn.Linear):
    """A replacement for `nn.Linear` that runs as a oneDNN 1 x 1 convolution in CPU inference.

    The fast path applies to 3-D float32 input on a CPU with AVX-512 while gradients are disabled.
    Its output equals that of `nn.Linear` up to rounding.
    """

    def forward(self, tokens: Tensor) -> Tensor:
        """Apply the linear transformation.

        Args:
            tokens: The (..., in_features) input; (N, L, in_features) for the fast path.

        Returns:
            The (..., out_features) output.
        """
        if (
            not (_USE_ONEDNN and tokens.ndim == 3 and is_cpu_fp32(tokens))
            or torch.is_grad_enabled()
        ):
            return super().forward(tokens)
        feature_map = tokens[:, None].permute(0, 3, 1, 2)  # (N, in_features, 1, L), channels last
        # Dilation has no effect on a 1 x 1 kernel, but makes torch use oneDNN even on one thread.
        feature_map = conv2d(feature_map, self.weight[:, :, None, None], self.bias, dilation=2)
        return feature_map.permute(0, 2, 3, 1)[:, 0].contiguous()
