"""A class-agnostic foreground prior, and the tag losses that use it.

Shapes: N images, C classes, L tokens, D channels, an h x w feature map.
"""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus


def compute_class_token_attention(queries: Tensor, keys: Tensor) -> Tensor:
    """Compute the attention of a vision transformer's class token to each patch.

    Args:
        queries: The (N, heads, D) queries of the class token.
        keys: The (N, L, heads, D) keys of the patch tokens.

    Returns:
        The (N, L) attention weights, averaged over the heads and scaled to a mean of 1.
    """
    logits = torch.einsum("nhd,nlhd->nhl", queries.float(), keys.float()) / keys.shape[3] ** 0.5
    return logits.float().softmax(dim=2).mean(dim=1) * keys.shape[1]


def weighted_lse_pool(maps: Tensor, prior_logits: Tensor, r: Tensor | float) -> Tensor:
    """Pool score maps by log-sum-exp, with each location weighted by its foreground probability.

    With f = sigmoid(prior_logits), the result is `log(sum(f * exp(r * maps)) / sum(f)) / r`.

    Args:
        maps: (..., h, w) score maps.
        prior_logits: (h, w) foreground logits.
        r: The positive sharpness: a number, or a tensor that broadcasts to the result.

    Returns:
        The (...) image scores, in float32.
    """
    log_weights = logsigmoid(prior_logits.float()).flatten().log_softmax(dim=0)
    r = torch.as_tensor(r, device=maps.device)
    return (r[..., None] * maps.float().flatten(-2) + log_weights).logsumexp(dim=-1) / r


def compute_background_loss(maps: Tensor, prior_logits: Tensor) -> Tensor:
    """Penalize positive scores at the locations that the prior takes for background.

    This is the binary cross-entropy with a target of 0, averaged with the weights `(1 - f)^2`. A
    uniform prior penalizes all locations equally, so it removes no object in particular.

    Args:
        maps: (..., h, w) class logits.
        prior_logits: (h, w) foreground logits.

    Returns:
        The (...) losses.
    """
    weights = (2 * logsigmoid(-prior_logits.float())).flatten().softmax(dim=0)
    return (softplus(maps.float()).flatten(-2) * weights).sum(dim=-1)
