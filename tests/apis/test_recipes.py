"""Adapting configs to a dataset."""

import numpy as np
import pytest
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope

from mmwsl import InputError
from mmwsl.apis import recipes
from mmwsl.runs.directory import RunDirectory
from mmwsl.runs.manifest import build_manifest
from mmwsl.utils.constants import RECIPES


@pytest.mark.parametrize(
    "image_count, accumulation_count, epochs",
    [
        (45, 1, [7, 7, 15]),
        (225, 2, [5, 5, 9]),
        (1250, 3, [2, 2, 5]),
        (2501, 4, [2, 2, 4]),
        (10_000, 4, [1, 1, 2]),
    ],
)
def test_schedule_few_images_reduces_accumulation_before_adding_epochs(
    image_count, accumulation_count, epochs
):
    cfg = recipes.build_recipe_config("fast", ["a", "b"], {}, image_count)
    assert cfg.optim_wrapper.accumulative_counts == accumulation_count
    assert [stage.epochs for stage in cfg.custom_hooks[0].stages] == epochs
    assert cfg.train_cfg.max_epochs == sum(epochs)


@pytest.mark.parametrize("name", RECIPES)
def test_recipe_config_scales_schedule_and_round_trips_through_manifest(name, tmp_path):
    small_cfg, large_cfg = (
        recipes.build_recipe_config(name, ["a", "b"], {}, count) for count in (25, 2500)
    )
    epoch_ratio = 5 if name in ("fast", "accurate") else 10
    assert small_cfg.train_cfg.max_epochs == epoch_ratio * large_cfg.train_cfg.max_epochs
    run = RunDirectory(tmp_path)
    run.init_run(build_manifest(small_cfg, ["a", "b"], {}))
    with DefaultScope.overwrite_default_scope(small_cfg.default_scope):
        pipeline = Compose(run.read_manifest()["pipeline"])
    sample = pipeline(dict(img_path=None, original_rgb=np.zeros((1, 1280, 3), np.uint8)))
    assert min(sample["inputs"].shape[1:]) >= (14 if name in ("fast", "accurate") else 32)


def test_recipe_config_with_proposal_store_raises(tiny_config):
    recipe = tiny_config("fast", "train_pipeline[3].store = 'made.db'")
    with pytest.raises(InputError, match="cannot use a proposal store"):
        recipes.build_recipe_config(recipe, ["a"], {}, 100)
