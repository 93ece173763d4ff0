"""A run of the flagship config with a tiny random backbone, trained once per session."""

import pytest
from PIL import Image

import mmwsl
from mmwsl.apis import recipes
from mmwsl.readers import read_voc

# Class names that need escaping in HTML, CSV and Python source.
CLASS_NAMES = dict(stripes="<b>stripes</b>", dots="=1+1", checks="café 'x'", rings="007")


@pytest.fixture
def short_schedule(monkeypatch):
    """Scale every stage of a recipe down to one epoch."""
    monkeypatch.setattr(recipes, "_REFERENCE_IMAGE_COUNT", 1)


@pytest.fixture(scope="session")
def recipe(tiny_config):
    return tiny_config("fast")


@pytest.fixture(scope="session")
def image_directory(voc, tmp_path_factory):
    """14 images and their tags.csv. Only 0.png is large enough to be downscaled."""
    directory, rows = tmp_path_factory.mktemp("images"), ["image,tags"]
    for index, record in enumerate(read_voc(voc, "train") + read_voc(voc, "test")):
        size = (1500, 300) if index == 0 else (96, 96)
        Image.open(record.path).resize(size).save(directory / f"{index}.png")
        tags = sorted({CLASS_NAMES[instance.name] for instance in record.instances})
        rows.append(f"{index}.png,{'|'.join(tags)}")
    (directory / "tags.csv").write_text("\n".join(rows), encoding="utf-8")
    return directory


@pytest.fixture(scope="session")
def trained_model(image_directory, recipe, tmp_path_factory):
    """The result of `fit` on `image_directory`, with the same schedule as `short_schedule`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipes, "_REFERENCE_IMAGE_COUNT", 1)
        return mmwsl.fit(image_directory, tmp_path_factory.mktemp("fit") / "run", recipe=recipe)
