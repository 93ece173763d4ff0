"""Evaluate the intermediate output of each stage of a trained model of the default recipe.

    python benchmarks/flagship_stages.py configs/fast/fast_vit-s_voc07.py CHECKPOINT

Every row uses predicted tags. Masks are evaluated on the test images that have a ground-truth mask.
"""

import torch
from mmengine.evaluator import Evaluator
from mmengine.registry import RUNNERS
from mmengine.structures import InstanceData, PixelData

from mmwsl.cli.errors import exit_on_bad_input
from mmwsl.cli.tool_args import build_tool_parser, load_config_from_args
from mmwsl.models.decode_heads.self_training_head import build_guide_image
from mmwsl.ops.pseudo_masks import add_background_channel, normalize_by_peak, resize_maps
from mmwsl.ops.seed_boxes import extract_component_seeds
from mmwsl.utils.progress import track_progress

CLASS_MAP_THRESHOLD = 0.3  # the best value for unrefined class maps, on the training masks
MIN_AREA_FRACTION = 0.1  # of a class's largest component; a smaller component gets no box


def iter_stage_masks(model, feature_maps, sample):
    """Compute the mask scores of one image after each stage.

    Args:
        model: A trained `MaskSeededDetector`.
        feature_maps: The output of `model.extract_feat` for a batch of one image.
        sample: The image's data sample.

    Yields:
        The stage's name, its (K,) labels, and their (K, h, w) scores at the stage's resolution.
    """
    head, features = model.masks, [level[0] for level in feature_maps]
    masker, maps = head.masker, head.tag_head(feature_maps)
    (tags,) = head.tag_head.predict_tag_probabilities(maps)
    labels = torch.cat([tags.new_ones(1, dtype=torch.bool), tags > 0.5]).nonzero()[:, 0]
    maps = maps[0, labels[1:]]
    probabilities = add_background_channel(normalize_by_peak(maps), CLASS_MAP_THRESHOLD)
    yield "LSE class maps", labels, probabilities
    probabilities = add_background_channel(
        masker.propagate_class_maps(features, maps), masker.threshold
    )
    yield "+ propagation", labels, probabilities
    size = tuple(4 * side for side in maps.shape[1:])
    guide_image = build_guide_image(sample.original_rgb, size, maps.device)
    yield "+ PAMR: the pseudo-masks", labels, masker(features, maps, guide_image)
    (logits,) = head(feature_maps)
    yield "The student", torch.arange(len(logits), device=maps.device), logits
    yield "+ PAMR: the prediction", *head.refine_logits(logits, sample)


def predict_component_boxes(model, feature_maps, sample):
    """Predict one box per connected component of the student's mask.

    Args:
        model: A trained `MaskSeededDetector`.
        feature_maps: The output of `model.extract_feat` for a batch of one image.
        sample: The image's data sample.

    Returns:
        Detections in the original image's coordinates, scored by mean probability and area.
    """
    probabilities = model.masks(feature_maps)[0].softmax(dim=0)
    boxes, labels, _ = extract_component_seeds(probabilities.argmax(dim=0), MIN_AREA_FRACTION)
    scores = [
        probabilities[label, y1:y2, x1:x2].mean() * ((x2 - x1) * (y2 - y1)) ** 0.25
        for (x1, y1, x2, y2), label in zip(boxes.long().tolist(), labels)
    ]
    scale_factors = [
        image_side / map_side
        for image_side, map_side in zip(sample.ori_shape, probabilities.shape[1:])
    ]
    boxes = boxes * boxes.new_tensor(scale_factors[::-1] * 2)
    return InstanceData(bboxes=boxes, labels=labels - 1, scores=boxes.new_tensor(scores))


@torch.no_grad()
def main() -> None:
    parser = build_tool_parser(__doc__)
    parser.add_argument("checkpoint")
    args = parser.parse_args()
    with exit_on_bad_input(parser):
        cfg = load_config_from_args(args)
        runner = RUNNERS.build(cfg)
        model, loader = runner.unwrapped_model.eval(), runner.test_dataloader
        runner.load_checkpoint(args.checkpoint)
    evaluators = {}

    def process_sample(stage_name, metric_cfg, sample):
        if stage_name not in evaluators:
            evaluators[stage_name] = Evaluator(metric_cfg)
            evaluators[stage_name].dataset_meta = loader.dataset.metainfo
        evaluators[stage_name].process([sample])

    for batch in track_progress(loader, "Evaluating"):
        batch = model.data_preprocessor(batch)
        feature_maps, (sample,) = model.extract_feat(batch["inputs"]), batch["data_samples"]
        if "true_mask" in sample:
            for name, labels, scores in iter_stage_masks(model, feature_maps, sample):
                mask = labels[resize_maps(scores, sample.ori_shape).max(dim=0).indices]
                sample.pred_sem_seg = PixelData(data=mask[None])
                process_sample(name, dict(type="MaskIoUMetric"), sample)
        sample.pred_instances = predict_component_boxes(model, feature_maps, sample)
        process_sample("Boxes around the student's masks", cfg.test_evaluator[0], sample)
    results = {
        name: evaluator.evaluate(len(loader.dataset)) for name, evaluator in evaluators.items()
    }
    print("\n| Stage | Score |\n|---|---:|")
    for name, metrics in results.items():
        value = metrics.get("mIoU") or 100 * metrics["pascal_voc/mAP"]
        print(f"| {name} | {value:.1f} {'mIoU' if 'mIoU' in metrics else 'mAP'} |")


if __name__ == "__main__":
    main()
