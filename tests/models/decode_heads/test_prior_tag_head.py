import math

import numpy as np
import pytest
import torch
from mmseg.structures import SegDataSample

from mmwsl import InputError
from mmwsl.models import PriorTagHead


def create_image(label, generator):
    """Return 6 x 6 features of an object on a context, both specific to the class, and noise."""
    is_object = torch.zeros(6, 6, dtype=torch.bool)
    is_object[2:4, 2:4] = True
    features = 3 * torch.eye(4)[torch.where(is_object, label, 2 + label)].permute(2, 0, 1)
    noise = torch.randn(1, 4, 6, 6, generator=generator)
    sample = SegDataSample(metainfo=dict(img_shape=(6, 6), tags=np.eye(2, dtype=np.int8)[label]))
    return [features[None], noise, torch.where(is_object, 2.0, -2.0)[None, None]], sample


def train_head(use_prior):
    generator = torch.Generator().manual_seed(0)
    head = PriorTagHead(3, 4, in_index=[0, 1], r=[1, 1], background_weight=0.3 * use_prior)
    optimizer = torch.optim.Adam(head.parameters(), 0.05)
    for step in range(200):
        inputs, sample = create_image(step % 2, generator)
        inputs[-1] *= use_prior
        optimizer.zero_grad()
        sum(head.loss(inputs, [sample]).values()).backward()
        optimizer.step()
    return head.eval(), create_image(0, generator)[0]


def test_training_prior_selects_object_over_context():
    head, inputs = train_head(use_prior=True)
    logits = head(inputs)
    assert logits[0, 1, 2, 2] > 0 > logits[0, 1, 0, 0]
    present, absent = head.predict_tag_probabilities(logits)[0].tolist()
    assert present > 0.8 and absent < 0.2
    assert head.compute_classifier_weights()[0].min() > 0.95  # The other classifier reads noise.

    head, inputs = train_head(use_prior=False)
    assert head(inputs)[0, 1, 0, 0] > 0


def test_loss_untrained_head_matches_hand_worked_values():
    inputs, sample = create_image(0, torch.Generator().manual_seed(0))
    head = PriorTagHead(3, 4, in_index=[0, 1], r=[1, 5])
    losses = head.loss(inputs, [sample])
    assert losses["loss_tags"].item() == pytest.approx(3 + 2 * math.log1p(math.exp(-3)))
    assert losses["loss_background"].item() == pytest.approx(0.3 * 2 * math.log(2))
    sample.set_metainfo(dict(tags=np.array([-1, 0], np.int8)))
    ignored_loss = head.loss(inputs, [sample])["loss_tags"].item()
    assert ignored_loss == pytest.approx(math.log1p(math.exp(-3)), rel=1e-5)


def test_init_mismatched_sharpness_raises():
    with pytest.raises(InputError, match="one positive r per entry"):
        PriorTagHead(3, 4, in_index=[0, 1], r=[1])
