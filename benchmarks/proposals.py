"""Compare the recall and speed of the proposal methods with OpenCV's, on one thread.

It needs an environment with OpenCV contrib (opencv-contrib-python-headless), which mmwsl itself
does not. That wheel replaces the `cv2` package, so install it in a separate environment.

    python benchmarks/proposals.py data/VOCdevkit/VOC2007 --split val --images 100
"""

import os

# These take effect only if they are set before NumPy is imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import time
from collections import defaultdict
from collections.abc import Callable

import cv2
import numpy as np

from mmwsl.cli.errors import exit_on_bad_input
from mmwsl.images import read_image
from mmwsl.proposals import METHODS, propose
from mmwsl.proposals.recall import IOU_THRESHOLDS, match_objects
from mmwsl.readers.voc import read_voc
from mmwsl.structures.record import Record
from mmwsl.utils.errors import InputError
from mmwsl.utils.progress import track_progress

PROPOSAL_COUNTS = (300, 2000)
# Maps an RGB image to (N, 4) xyxy boxes, by descending score.
BoxGenerator = Callable[[np.ndarray], np.ndarray]


def _compute_edge_map(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the magnitude, after non-maximum suppression, and orientation of the Lab gradient.

    OpenCV's Edge Boxes cannot compute an edge map without a model file.
    """
    lab = cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    lab = cv2.GaussianBlur(lab, (0, 0), 1.5)
    dx, dy = cv2.Sobel(lab, cv2.CV_32F, 1, 0), cv2.Sobel(lab, cv2.CV_32F, 0, 1)
    xx, yy, xy = (np.einsum("hwc,hwc->hw", a, b) for a, b in ((dx, dx), (dy, dy), (dx, dy)))
    magnitude, orientation = np.sqrt(xx + yy), np.arctan2(2 * xy, xx - yy) / 2 % np.pi
    y, x = np.indices(magnitude.shape, dtype=np.float32)
    cos, sin = np.cos(orientation), np.sin(orientation)
    forward_neighbor = cv2.remap(magnitude, x + cos, y + sin, cv2.INTER_LINEAR)
    backward_neighbor = cv2.remap(magnitude, x - cos, y - sin, cv2.INTER_LINEAR)
    scaled = np.clip(magnitude / (np.percentile(magnitude, 99.5) or 1), 0, 1)
    is_local_maximum = magnitude >= np.maximum(forward_neighbor, backward_neighbor)
    return (scaled * is_local_maximum).astype(np.float32), orientation


def _run_opencv_edge_boxes(image: np.ndarray) -> np.ndarray:
    search = cv2.ximgproc.createEdgeBoxes(maxBoxes=max(PROPOSAL_COUNTS), minScore=0.005)
    boxes, _ = search.getBoundingBoxes(*_compute_edge_map(image))
    return _convert_xywh_to_xyxy(boxes) - [1, 1, 0, 0]  # OpenCV's are one-based and inclusive


def _run_opencv_selective_search(image: np.ndarray) -> np.ndarray:
    search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    search.setBaseImage(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    search.switchToSelectiveSearchFast()
    return _convert_xywh_to_xyxy(search.process())


def _convert_xywh_to_xyxy(boxes: np.ndarray) -> np.ndarray:
    boxes = np.reshape(boxes, (-1, 4))
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


BASELINES = {
    "edge-boxes": ("OpenCV Edge Boxes", _run_opencv_edge_boxes),
    "selective-search": ("OpenCV Selective Search, fast", _run_opencv_selective_search),
    "segments": ("OpenCV Selective Search, fast", _run_opencv_selective_search),
}


def compare_methods(records: list[Record], methods: list[str]) -> str:
    """Measure the recall and CPU time of each method and of its OpenCV counterpart.

    Args:
        records: The images, with ground-truth boxes.
        methods: The names of mmwsl's proposal methods.

    Returns:
        A caption and a Markdown table.
    """
    generators: dict[str, BoxGenerator] = {}
    for method in methods:
        name, baseline = BASELINES[method]
        generators[name] = baseline
        generators[method] = lambda image, method=method: propose(image, method).boxes
    for generate in generators.values():
        generate(read_image(records[0].path))  # compiles the kernels before the measurement

    seconds: dict[str, float] = defaultdict(float)
    boxes: dict[str, dict[Record, np.ndarray]] = defaultdict(dict)
    # The methods alternate on each image, so that other load on the machine affects them equally.
    for record in track_progress(records, "Evaluating"):
        image = read_image(record.path)
        for name, generate in generators.items():
            start = time.process_time()
            boxes[name][record] = generate(image)[: max(PROPOSAL_COUNTS)]
            seconds[name] += time.process_time() - start

    cases = [(iou, count) for count in PROPOSAL_COUNTS for iou in IOU_THRESHOLDS]
    header = ["Method", "CPU seconds per image", "Speedup over OpenCV", "Boxes"]
    header += [f"IoU {iou} in {count:,}" for iou, count in cases]
    rows = [header, ["---", *["---:"] * (len(header) - 1)]]
    for name in generators:
        matches = match_objects(records, boxes[name].__getitem__)
        speed = f"{seconds[BASELINES[name][0]] / seconds[name]:.1f}x" if name in methods else ""
        cells = [name, f"{seconds[name] / len(records):.3f}", speed]
        cells.append(f"{np.mean(list(map(len, boxes[name].values()))):,.0f}")
        rows.append(cells + [f"{matches.compute_recall(iou, count):.3f}" for iou, count in cases])
    caption = (
        f"Recall of {len(matches.class_names):,} non-difficult objects in {len(records):,} images; "
        f"OpenCV {cv2.__version__}, one thread."
    )
    return "\n".join([caption, "", *(f"| {' | '.join(row)} |" for row in rows)])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("voc", help="a directory such as data/VOCdevkit/VOC2007")
    parser.add_argument("--split", default="val")
    parser.add_argument("--images", type=int, metavar="N", help="use only the first N images")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    args = parser.parse_args()
    if args.images is not None and args.images < 1:
        parser.error("--images must be 1 or more")
    with exit_on_bad_input(parser):
        if not hasattr(cv2, "ximgproc"):
            raise InputError("this benchmark needs opencv-contrib-python-headless; see --help")
        cv2.setNumThreads(1)
        print(compare_methods(read_voc(args.voc, args.split)[: args.images], args.methods))


if __name__ == "__main__":
    main()
