import numpy as np
from scipy import ndimage

from mmwsl.apis.tiled_prediction import predict_in_tiles
from mmwsl.structures.prediction import Prediction


def predict_bright_regions(tile):
    assert max(tile.shape[:2]) <= 100
    mask = (tile[..., 0] > 0).astype(np.uint8)
    windows = ndimage.find_objects(ndimage.label(mask)[0])
    boxes = np.array([(x.start, y.start, x.stop, y.stop) for y, x in windows], np.float32)
    scores, labels = np.ones(len(boxes), np.float32), np.zeros(len(boxes), np.int64)
    tags = np.array([mask.max()], np.float32)
    return Prediction(
        ("square",), tile.shape[1::-1], tags, boxes.reshape(-1, 4), scores, labels, mask
    )


def test_predict_in_tiles_random_objects_are_found_once_and_whole():
    rng = np.random.default_rng(0)
    for _ in range(20):
        height, width = rng.integers(60, 400, 2).tolist()
        image, expected = np.zeros((height, width, 3), np.uint8), []
        for y in range(rng.integers(20), height - 20, 23):
            for x in range(rng.integers(20), width - 20, 23):
                box_width, box_height = rng.integers(6, 20, 2).tolist()
                image[y : y + box_height, x : x + box_width] = 255
                expected.append([x, y, x + box_width, y + box_height])
        prediction = predict_in_tiles(predict_bright_regions, image, 100)
        assert sorted(prediction.boxes.tolist()) == sorted(expected)
        np.testing.assert_array_equal(prediction.mask, image[..., 0] > 0)
        assert prediction.size == (width, height)


def test_predict_in_tiles_one_object_sets_tag():
    image = np.zeros((300, 300, 3), np.uint8)
    image[10:20, 10:20] = 255
    assert predict_in_tiles(predict_bright_regions, image, 100).tags.tolist() == [1]
