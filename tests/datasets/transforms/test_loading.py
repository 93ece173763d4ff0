"""`ProposalLoader` in mmdet's pipelines."""

import cv2
import numpy as np
import pytest
from mmengine.dataset import Compose

from mmwsl import InputError
from mmwsl.proposals import Proposals

BOXES = np.float32([[10, 20, 50, 60], [70, 10, 75, 50], [60, 30, 110, 70], [10, 20, 50, 60]])
LOAD, PACK = dict(type="LoadImageFromFile"), dict(type="PackDetInputs")
PAD = dict(type="Pad", size_divisor=32)


@pytest.fixture
def proposed_images(monkeypatch, tmp_path):
    """Replaces `propose` with a stub that returns `BOXES`, and lists the images passed to it."""
    monkeypatch.setenv("MMWSL_CACHE", str(tmp_path / "cache"))
    images = []

    def record_and_propose(image, method, **settings):
        images.append(image)
        return Proposals(BOXES, np.float32([0.9, 0.5, 0.1, 0.05]))

    monkeypatch.setattr("mmwsl.proposals.source.propose", record_and_propose)
    return images


@pytest.fixture
def image_path(tmp_path):
    """The path of a black image in which the first of `BOXES` is red."""
    image = np.zeros((80, 120, 3), np.uint8)
    image[20:60, 10:50, 2] = 255
    cv2.imwrite(str(tmp_path / "a.png"), image)
    return str(tmp_path / "a.png")


def run_pipeline(image_path, *transforms, **loader_options):
    pipeline = Compose(
        [LOAD, *transforms, dict(type="ProposalLoader", **loader_options), PAD, PACK]
    )
    return pipeline(dict(img_path=image_path))


def test_proposal_loader_max_proposals_exceeds_method_default(tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(30, 40, 3), dtype=np.uint8)
    cv2.imwrite(image_path := str(tmp_path / "a.png"), noise.repeat(10, axis=0).repeat(10, axis=1))
    assert len(run_pipeline(image_path, max_proposals=2100)["data_samples"].proposals) == 2100


def test_proposal_loader_drops_small_and_duplicate_boxes(proposed_images, image_path):
    proposals = run_pipeline(image_path, min_size=20)["data_samples"].proposals
    assert proposals.bboxes.tolist() == BOXES[[0, 2]].tolist()
    assert proposals.scores.tolist() == pytest.approx([0.9, 0.1])
    assert proposed_images[0][30, 30].tolist() == [255, 0, 0]


def test_proposal_loader_no_boxes_returns_whole_image(proposed_images, image_path):
    assert run_pipeline(image_path, min_size=99)["data_samples"].proposals.bboxes.tolist() == [
        [0, 0, 120, 80]
    ]


@pytest.mark.parametrize("seed", range(12))
def test_proposal_loader_boxes_follow_geometric_transforms(proposed_images, image_path, seed):
    np.random.seed(seed)
    packed = run_pipeline(
        image_path,
        dict(type="RandomFlip", prob=0.75, direction=["horizontal", "vertical", "diagonal"]),
        dict(type="Resize", scale=(240, 240), keep_ratio=False, interpolation="nearest"),
        dict(type="RandomCrop", crop_size=(100, 100)),
    )
    proposals = packed["data_samples"].proposals
    x, y, width, height = cv2.boundingRect(packed["inputs"][2].numpy())
    expected = [[x, y, x + width, y + height]] if width else []
    assert proposals.bboxes[proposals.scores > 0.8].tolist() == expected


def test_proposal_loader_caches_by_content_and_settings(proposed_images, image_path, tmp_path):
    copy_path = str(tmp_path / "b.bmp")
    cv2.imwrite(copy_path, cv2.imread(image_path))
    run_pipeline(image_path)
    run_pipeline(copy_path)
    run_pipeline(image_path, dict(type="KeepOriginal"), min_size=5)
    assert len(proposed_images) == 1
    run_pipeline(image_path, settings=dict(max_proposals=7))
    assert len(proposed_images) == 2
    cv2.imwrite(image_path, cv2.imread(image_path) // 2)
    run_pipeline(image_path)
    assert len(proposed_images) == 3


def test_proposal_loader_unknown_setting_raises():
    with pytest.raises(InputError, match="no setting color"):
        Compose([dict(type="ProposalLoader", settings=dict(color=1))])
