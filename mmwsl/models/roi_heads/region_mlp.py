"""The layers fc6 and fc7, which map a region's pooled features to one vector."""

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmwsl.ops.cpu.sparse_linear import apply_sparse_linear
from mmwsl.utils.errors import InputError
from mmwsl.utils.timm_models import PRETRAINED, create_timm_model


@MODELS.register_module()
class RegionMLP(BaseModule):
    """Two linear layers, fc6 and fc7, each followed by a ReLU.

    The input of fc6 is flattened bin by bin, with the channels innermost.

    Args:
        in_features: The number of channels of the feature map times the number of pooling bins.
        out_features: The width of fc6 and fc7.
        dropout: The dropout probability between the two layers.
        model_name: The timm VGG whose classifier initializes the layers, or None for random
            initialization.
        weights: The weights of that model: 'pretrained' to download them, the path of a weight
            file, or None for random initialization.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int = 4096,
        dropout: float = 0.5,
        model_name: str | None = None,
        weights: str | None = PRETRAINED,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.model_name, self.weights = model_name, weights
        self.fc6 = nn.Linear(in_features, out_features, bias=False)
        self.fc6_bias = nn.Parameter(torch.zeros(out_features))
        self.dropout = nn.Dropout(dropout)
        self.fc7 = nn.Linear(out_features, out_features)

    @torch.no_grad()
    def init_weights(self) -> None:
        """Copy fc6 and fc7 from the classifier of `model_name`, if one is configured.

        Raises:
            InputError: If that model has no such layers, or their sizes differ from this module's.
        """
        if self.model_name is None or self.weights is None:
            return
        classifier = getattr(create_timm_model(self.model_name, self.weights), "pre_logits", None)
        if classifier is None or not hasattr(classifier, "fc2"):
            raise InputError(f"{self.model_name} has no fc6 and fc7; set model_name=None")
        if not classifier.fc1.weight.any():
            raise InputError(f"{self.weights} has no fc6 and fc7; set model_name=None")
        fc6_weight = classifier.fc1.weight.permute(0, 2, 3, 1).flatten(1)
        if fc6_weight.shape != (self.out_features, self.in_features):
            raise InputError(
                f"{self.model_name}'s fc6 maps {fc6_weight.shape[1]} features to "
                f"{fc6_weight.shape[0]}, but RegionMLP has in_features={self.in_features} and "
                f"out_features={self.out_features}"
            )
        self.fc6.weight.copy_(fc6_weight)
        self.fc6_bias.copy_(classifier.fc1.bias)
        self.fc7.weight.copy_(classifier.fc2.weight.flatten(1))
        self.fc7.bias.copy_(classifier.fc2.bias)

    def forward(
        self, pooled: Tensor, gains: Tensor, inverse_indices: Tensor | None = None
    ) -> Tensor:
        """Compute the feature vectors of R regions.

        Args:
            pooled: (R, D, ...) pooled features whose trailing dimensions are the bins. With
                `inverse_indices`, it has one row per unique RoI instead of R rows.
            gains: (R,) factors by which the regions' pooled features are multiplied.
            inverse_indices: The (R,) row of `pooled` for each region, if RoIs were deduplicated.

        Returns:
            (R, out_features) features.

        Raises:
            InputError: If a row of `pooled` does not have `in_features` values.
        """
        flattened = pooled.movedim(1, -1).flatten(1)
        if flattened.shape[1] != self.in_features:
            raise InputError(
                f"RegionMLP has in_features={self.in_features}, but the RoI extractor outputs "
                f"{flattened.shape[1]} (the feature map's channels times the number of bins)"
            )
        hidden = apply_sparse_linear(flattened, self.fc6.weight)
        if inverse_indices is not None:
            hidden = hidden.index_select(0, inverse_indices)
        # fc6 is linear, so the gains can scale its output, which is far smaller than its input.
        hidden = torch.addcmul(self.fc6_bias, hidden, gains[:, None])
        hidden = apply_sparse_linear(self.dropout(hidden.relu_()), self.fc7.weight)
        return (hidden + self.fc7.bias).relu_()
