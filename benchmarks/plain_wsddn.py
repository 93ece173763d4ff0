"""The speed baseline: WSDDN as in public PyTorch ports, with torchvision's VGG16 and `roi_pool`."""

import torch
from torch import nn
from torchvision.models import vgg16
from torchvision.ops import nms, roi_pool


class BaselineWSDDN(nn.Module):
    """WSDDN without mmwsl's optimizations, for one image at a time.

    Args:
        source_model: mmwsl's WSDDN on VGG16, whose weights are copied.
    """

    def __init__(self, source_model: nn.Module) -> None:
        super().__init__()
        vgg, head = vgg16(), source_model.roi_head
        self.features, self.fcs = vgg.features[:-1], vgg.classifier[:-1]
        self.class_stream, self.region_stream = (
            nn.Linear(4096, head.num_classes) for _ in range(2)
        )
        self.features.load_state_dict(source_model.backbone.trunk.model.features.state_dict())
        # mmwsl orders the inputs of fc6 by bin and then by channel; `roi_pool` does the reverse.
        fc6_weight = head.region_mlp.fc6.weight.view(4096, 49, 512).transpose(1, 2).flatten(1)
        self.fcs[0].load_state_dict(dict(weight=fc6_weight, bias=head.region_mlp.fc6_bias))
        self.fcs[3].load_state_dict(head.region_mlp.fc7.state_dict())
        self.class_stream.load_state_dict(head.class_stream.state_dict())
        self.region_stream.load_state_dict(head.region_stream.state_dict())

    def forward(self, image, proposals):
        """Compute the region scores.

        Args:
            image: The normalized (1, 3, H, W) image.
            proposals: Instances with (R, 4) xyxy `bboxes` and (R,) `scores`.

        Returns:
            The (R, C) scores.
        """
        pooled = roi_pool(self.features(image), [proposals.bboxes], 7, 1 / 16).flatten(1)
        fc7 = self.fcs(pooled * (1 + 10 * proposals.scores[:, None]))
        return self.class_stream(fc7).softmax(dim=1) * (self.region_stream(fc7) / 2).softmax(dim=0)

    def loss(self, image, proposals, tags):
        """Compute the binary cross-entropy of the image scores.

        Args:
            image: The normalized (1, 3, H, W) image.
            proposals: Instances with (R, 4) xyxy `bboxes` and (R,) `scores`.
            tags: (C,) tags; 1 marks a present class.

        Returns:
            The scalar loss, summed over classes.
        """
        scores = self(image, proposals).sum(dim=0).float().clamp(1e-6, 1 - 1e-6)
        return -torch.where(tags == 1, scores, 1 - scores).log().sum()

    @torch.no_grad()
    def detect_objects(self, views):
        """Average the region scores over augmented views, and apply NMS per class.

        Args:
            views: One (image, proposals) pair per view.

        Returns:
            The (R, C) mean scores, and for each class the indices of the regions that NMS keeps.
        """
        scores = torch.stack([self(*view).float() for view in views]).mean(dim=0)
        return scores, [nms(views[0][1].bboxes, class_scores, 0.4) for class_scores in scores.T]
