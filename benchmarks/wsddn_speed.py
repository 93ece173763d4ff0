"""Time WSDDN on VGG16 against a PyTorch baseline, on the same images, proposals and weights.

    python benchmarks/wsddn_speed.py configs/wsddn/wsddn_vgg16_voc07.py --data-root data/VOCdevkit

Images are loaded before the measurement. Training steps cycle through the config's scales. On a
GPU, --amp compares mmwsl in mixed precision with the baseline in float32, and then under autocast.
"""

import itertools
import multiprocessing
import re
from functools import partial
from pathlib import Path

import torch
from mmengine.dataset import Compose, pseudo_collate
from mmengine.device import get_device
from mmengine.registry import DATASETS, MODELS, RUNNERS
from plain_wsddn import BaselineWSDDN
from timing import measure_seconds, print_comparison
from torch.nn.functional import pad
from torchvision.ops import roi_pool

from mmwsl.apis.config import load_config
from mmwsl.cli.tool_args import build_tool_parser, load_config_from_args
from mmwsl.engine.hooks.fused_optimizer_hook import FusedOptimizerHook
from mmwsl.ops.wsddn import compute_region_log_scores

CONFIG_DIRECTORY = Path(__file__).parents[1] / "configs"


class _BenchmarkSetup:
    """mmwsl's model and optimizer as the runner builds them, and the training dataset."""

    def __init__(self, cfg, image_count, amp=False):
        cfg.update(log_level="ERROR", val_cfg=None, val_dataloader=None, val_evaluator=None)
        if amp:
            cfg.optim_wrapper.type = "AmpOptimWrapper"
        self.cfg, self.image_count, self.amp = cfg, image_count, amp
        self.runner = RUNNERS.build(cfg)
        self.model = self.runner.model
        self.model.init_weights()
        self.optim_wrapper = self.runner.build_optim_wrapper(self.runner.optim_wrapper)
        self.runner.optim_wrapper = self.optim_wrapper
        FusedOptimizerHook().before_train(self.runner)
        self.dataset = DATASETS.build(cfg.train_dataloader.dataset)

    def load_batches(self):
        transforms = self.cfg.train_dataloader.dataset.pipeline
        scales, batches = itertools.cycle(list(transforms[2].scales)), []
        for index in range(self.image_count):
            resize = dict(transforms[2], scales=[next(scales)])
            pipeline = Compose([*transforms[:2], resize, *transforms[3:]])
            batches.append(pseudo_collate([pipeline(self.dataset.get_data_info(index))]))
        return batches

    def preprocess_batch(self, batch):
        batch = self.model.data_preprocessor(batch)
        return batch["inputs"], batch["data_samples"][0].proposals

    def build_mmwsl_step(self):
        return partial(self.model.train().train_step, optim_wrapper=self.optim_wrapper)

    def build_baseline_step(self, autocast=False):
        model = BaselineWSDDN(self.model).to(get_device()).train()
        optimizer = torch.optim.SGD(model.parameters(), 1e-5, momentum=0.9, weight_decay=5e-4)
        scaler = torch.cuda.amp.GradScaler(enabled=autocast)

        def run_step(batch):
            tags = torch.from_numpy(batch["data_samples"][0].tags).to(get_device())
            with torch.autocast(get_device(), enabled=autocast):
                loss = model.loss(*self.preprocess_batch(batch), tags)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()

        return run_step


def _compare_pooling(setup):
    extractor = MODELS.build(dict(type="SPPRoIExtractor", levels=[7], featmap_strides=[16]))
    cases = []
    for image, proposals in map(setup.preprocess_batch, setup.load_batches()):
        with torch.no_grad():
            (maps,) = setup.model.backbone(image)
        cases.append((maps.contiguous().requires_grad_(), pad(proposals.bboxes, (1, 0))))

    def run_forward_and_backward(pool, case):
        pooled = pool(*case)
        pooled.backward(pooled.detach())
        return pooled

    baseline_pool = partial(roi_pool, output_size=7, spatial_scale=1 / 16)
    baseline = partial(run_forward_and_backward, baseline_pool)
    optimized = partial(run_forward_and_backward, lambda maps, rois: extractor([maps], rois))
    assert torch.equal(baseline(cases[0]), optimized(cases[0]))
    region_count = sum(len(rois) for _, rois in cases) // len(cases)
    name = f"Pooling {region_count} regions, forward and backward"
    print_comparison(name, baseline, optimized, cases)


def _compare_training_step(setup):
    for autocast in {False, setup.amp}:
        name = "Training step" + ", baseline under autocast" * autocast
        print_comparison(
            name,
            setup.build_baseline_step(autocast),
            setup.build_mmwsl_step(),
            setup.load_batches(),
        )


def _compare_peak_memory(setup):
    """Measure each implementation in a separate process."""
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        baseline_gb, mmwsl_gb = (
            pool.apply(_measure_peak_memory, (setup.cfg, use_baseline))
            for use_baseline in (True, False)
        )
    print(f"| Peak memory in training | {baseline_gb:.2f} GB | {mmwsl_gb:.2f} GB | |")


def _measure_peak_memory(cfg, use_baseline):
    """Return this process's peak resident memory in GB, after two steps at the middle scale."""
    scales = cfg.train_dataloader.dataset.pipeline[2].scales
    scales[:] = [scales[len(scales) // 2]]
    setup = _BenchmarkSetup(cfg, 2)
    run_step = setup.build_baseline_step() if use_baseline else setup.build_mmwsl_step()
    if use_baseline:  # free mmwsl's copy of the weights
        setup.model.backbone = setup.model.roi_head = None
        setup.optim_wrapper.optimizer.param_groups.clear()
        setup.optim_wrapper.optimizer.state.clear()
    for batch in setup.load_batches():
        run_step(batch)
    # `getrusage` would include the peak that this process inherits from its parent.
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e6


@torch.no_grad()
def _compare_inference(setup):
    """Quantize regions as the baseline does, so that the scores can be compared too."""
    model, pipeline = setup.model.eval(), Compose(setup.cfg.tta_pipeline)
    model.roi_head.bbox_roi_extractor.offsets = None
    baseline_model = BaselineWSDDN(model).to(get_device()).eval()
    tta_model, top_scores = MODELS.build(dict(setup.cfg.tta_model, module=model)), {}
    cases = [
        pseudo_collate([pipeline(setup.dataset.get_data_info(index))])
        for index in range(max(1, setup.image_count // 5))
    ]

    def run_baseline(case, autocast):
        views = [setup.preprocess_batch(dict(zip(case, view))) for view in zip(*case.values())]
        with torch.autocast(get_device(), enabled=autocast):
            top_scores["baseline"] = baseline_model.detect_objects(views)[0].amax(dim=0)

    def run_mmwsl(case):
        with torch.autocast(get_device(), enabled=setup.amp):
            detections = tta_model.test_step(case)[0].pred_instances
        top_scores["mmwsl"] = torch.zeros_like(top_scores["baseline"]).scatter_reduce(
            0, detections.labels, detections.scores.float(), "amax"
        )

    for autocast in {False, setup.amp}:
        name = "Testing, 10 views" + ", baseline under autocast" * autocast
        baseline = partial(run_baseline, autocast=autocast)
        print_comparison(name, baseline, run_mmwsl, cases, warm_up=get_device() != "cpu")
        error = (top_scores["mmwsl"] / top_scores["baseline"] - 1).abs().max()
        print(f"| Largest relative difference of a class's top score | | {error:.1e} | |")


def _measure_miners(setup):
    """Measure at the smallest scale, where mining is the largest fraction of a step."""
    for method in ("pcl", "mist"):
        cfg = load_config(CONFIG_DIRECTORY / method / f"{method}_vgg16_voc07.py")
        dataset_cfg = setup.cfg.train_dataloader.dataset
        cfg.train_dataloader.dataset.update(
            data_root=dataset_cfg.data_root, split=dataset_cfg.split
        )
        cfg.update(work_dir=setup.cfg.work_dir, optim_wrapper=setup.cfg.optim_wrapper)
        method_setup = _BenchmarkSetup(cfg, 1)
        (batch,), head = method_setup.load_batches(), method_setup.model.roi_head
        step_time = min(measure_seconds(method_setup.build_mmwsl_step(), batch) for _ in range(2))
        image, proposals = method_setup.preprocess_batch(batch)
        with torch.no_grad():
            (fc7,) = head._extract_roi_feats(method_setup.model.extract_feat(image), [proposals])
            log_scores, _ = compute_region_log_scores(
                head.class_stream(fc7), head.region_stream(fc7)
            )
        present_classes = (batch["data_samples"][0].tags == 1).nonzero()[0].tolist()
        inputs = fc7, proposals.bboxes, log_scores.exp(), present_classes
        mining_time = measure_seconds(_run_refinement, head.refinement, *inputs)
        other_time = step_time - mining_time
        name = f"{method.upper()}: the rest of a step, and mining with its loss"
        fraction = mining_time / other_time
        print(f"| {name} | {other_time:.3g} s | {mining_time:.3g} s | {fraction:.1%} |")


def _run_refinement(refinement_head, *inputs):
    sum(refinement_head.loss_from_scores(*inputs).values()).backward()


PARTS = {
    "pooling": _compare_pooling,
    "step": _compare_training_step,
    "memory": _compare_peak_memory,
    "test": _compare_inference,
    "miners": _measure_miners,
}


def main() -> None:
    parser = build_tool_parser(__doc__)
    parser.add_argument("--images", type=int, default=5)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    args = parser.parse_args()
    setup = _BenchmarkSetup(load_config_from_args(args), args.images, args.amp)
    print("| Operation | Baseline | mmwsl | Ratio |\n|---|---:|---:|---:|")
    for part in args.parts:
        PARTS[part](setup)


if __name__ == "__main__":
    main()
