"""A hook that saves predicted masks and visualizations during testing."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.structures import BaseDataElement

from mmwsl.images import read_image
from mmwsl.results.writers.file_names import UniqueStemAllocator
from mmwsl.results.writers.masks import save_mask


class SavePredictionsHook(Hook):
    """Writes a mask, a visualization or both for each test image.

    Each file is named by the image's path relative to the common parent of all the images. The
    hook replaces existing files, so pass it the staging directories of `open_output_directory`.

    Args:
        mask_directory: The output directory for palette PNG masks, or None to write none.
        visualization_directory: The output directory for JPEG visualizations, or None to write
            none.
        **draw_options: Passed to the visualizer's `add_datasample`.
    """

    def __init__(
        self, mask_directory: str | None, visualization_directory: str | None, **draw_options: Any
    ) -> None:
        self.mask_directory = mask_directory
        self.visualization_directory = visualization_directory
        self.draw_options = draw_options

    def before_test(self, runner: Runner) -> None:
        """Allocate a unique file stem for each test image.

        Args:
            runner: The runner.
        """
        dataset = runner.test_dataloader.dataset
        paths = [Path(dataset.get_data_info(index)["img_path"]) for index in range(len(dataset))]
        root = os.path.commonpath([path.parent for path in paths])
        allocate_stem = UniqueStemAllocator()
        self.stems = {
            path: allocate_stem(path.relative_to(root).with_suffix("").as_posix()) for path in paths
        }
        self.num_foreground_classes = len(dataset.metainfo["classes"]) - 1

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any, outputs: Sequence[BaseDataElement]
    ) -> None:
        """Write the files of one batch.

        Args:
            runner: The runner.
            batch_idx: The index of the batch.
            data_batch: The batch.
            outputs: One data sample with predictions per image.
        """
        for sample in outputs:
            image_path = Path(sample.img_path)
            stem = self.stems[image_path]
            if self.mask_directory:
                mask = sample.pred_sem_seg.data[0].cpu().numpy()
                output_path = Path(self.mask_directory, f"{stem}.png")
                output_path.parent.mkdir(parents=True, exist_ok=True)
                save_mask(output_path, mask, self.num_foreground_classes)
            if self.visualization_directory:
                output_path = Path(self.visualization_directory, f"{stem}.jpg")
                output_path.parent.mkdir(parents=True, exist_ok=True)
                image = read_image(image_path)
                runner.visualizer.add_datasample(
                    stem, image, sample, out_file=str(output_path), **self.draw_options
                )
