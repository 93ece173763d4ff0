"""Selection of the held-out images."""

from mmwsl.readers import read_tagged
from mmwsl.runs.holdout import select_holdout_ids
from mmwsl.runs.snapshot import SnapshotImage
from mmwsl.structures.record import Instance, Record
from mmwsl.utils.fileio import hash_file


def test_holdout_excludes_duplicate_images(tmp_path):
    for tag in ("cat", "dog"):
        (tmp_path / tag).mkdir()
        for index in range(20):
            (tmp_path / tag / f"{index}.jpg").write_text(f"{index} {tag if index < 3 else 'two'}")
    records = read_tagged(tmp_path)
    # A duplicate has the tags of both class directories.
    unique_ids = {record.id for record in records if len(record.instances) == 1}
    assert unique_ids == {f"{tag}/{index}.jpg" for tag in ("cat", "dog") for index in range(3)}
    images = [SnapshotImage(r, r.path, digest=hash_file(r.path)) for r in records]
    holdout_ids = select_holdout_ids(images, seed=0)
    assert len(holdout_ids & unique_ids) == len(holdout_ids) == 4


def test_holdout_covers_tags_except_rare_ones(tmp_path):
    names = ["common"] * 80 + ["uncommon"] * 6 + ["rare"] * 4 + [None] * 10
    records = [
        Record(str(i), tmp_path / str(i), (Instance(n),) if n else ()) for i, n in enumerate(names)
    ]
    images = [SnapshotImage(record, record.path) for record in records]
    holdout_names = [names[int(index)] for index in select_holdout_ids(images, seed=0)]
    assert (len(holdout_names), holdout_names.count("uncommon"), holdout_names.count("rare")) == (
        10,
        1,
        0,
    )
    assert None in holdout_names
