"""Tests of the `mmwsl proposals` command."""

import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmwsl.cli import main
from mmwsl.images import read_image
from mmwsl.proposals import Proposals, propose
from mmwsl.proposals.making import make_proposals
from mmwsl.proposals.store import ProposalStore, compute_image_key

IMAGE_IDS = ["007", "img_a"]
BOXES = np.float32([[20, 0, 60, 30], [0, 0, 10, 10], [0, 0, 60, 40]])
SCORES = np.float32([0.9, 0.5, 0.1])
MAKE_ARGUMENTS = "make images -o new.db --method selective-search"


def save_image(path, seed):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    blocks = np.random.default_rng(seed).integers(0, 256, (4, 6, 3), np.uint8)
    Image.fromarray(blocks.repeat(10, axis=0).repeat(10, axis=1)).save(path)
    return Path(path)


def format_voc_object(name, *box):
    tags = ("xmin", "ymin", "xmax", "ymax")
    coordinates = "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, box))
    return f"<object><name>{name}</name><bndbox>{coordinates}</bndbox></object>"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Create a VOC dataset, and a store s.db that also has an image outside the split."""
    monkeypatch.chdir(tmp_path)
    paths = [
        save_image(f"VOC2007/JPEGImages/{image_id}.jpg", seed)
        for seed, image_id in enumerate([*IMAGE_IDS, "unlisted"])
    ]
    Path("VOC2007/ImageSets/Main").mkdir(parents=True)
    Path("VOC2007/ImageSets/Main/val.txt").write_text("\n".join(IMAGE_IDS))
    Path("VOC2007/Annotations").mkdir()
    objects = format_voc_object("dog", 21, 1, 60, 30) + format_voc_object("bird", 1, 1, 10, 10)
    for image_id in IMAGE_IDS:
        annotation_path = Path(f"VOC2007/Annotations/{image_id}.xml")
        annotation_path.write_text(f"<annotation>{objects}</annotation>")
    ProposalStore.open_for_writing("s.db", "m", {}).add_entries(
        (compute_image_key(path, read_image(path)), Proposals(BOXES, scores))
        for path, scores in zip(paths, (SCORES, None, None))
    )


def run_command(arguments):
    main(["proposals", *arguments.split()])


def test_make_rerun_generates_only_edited_and_failed_images(capsys):
    names = ["a.jpg", "a.png", "x/a.png"]
    paths = [save_image(f"images/{name}", seed) for seed, name in enumerate(names)]
    Path("images/0.jpg").write_text("not an image")
    arguments = f"{MAKE_ARGUMENTS} --workers 1 --set max_proposals=7 colour_spaces=hsv,lab"
    with pytest.raises(SystemExit, match=r"(?s)1 of the images.*0\.jpg"):
        run_command(arguments)
    assert "3 generated, 0 already" in capsys.readouterr().out
    save_image("images/0.jpg", 8)
    save_image("images/a.png", 9)
    run_command(arguments)
    assert "2 generated, 2 already" in capsys.readouterr().out

    store = ProposalStore("new.db")
    assert store.settings["colour_spaces"] == ["hsv", "lab"]
    for path in paths:
        expected = propose(path, "selective-search", max_proposals=7)
        np.testing.assert_array_equal(store.get(path).boxes, expected.boxes)
    with pytest.raises(SystemExit, match="max_proposals=7, not 8"):
        run_command(f"{arguments} --set max_proposals=8")


@pytest.mark.parametrize("setting", ["nothing=1", "max_proposals=many", "sigma=-1"])
def test_make_invalid_setting_creates_no_store(setting):
    save_image("images/a.png", 0)
    with pytest.raises(SystemExit, match=setting.partition("=")[0]):
        run_command(f"{MAKE_ARGUMENTS} --set {setting}")
    assert not Path("new.db").exists()


def test_make_killed_process_keeps_entries_and_stops_workers():
    paths = [save_image(f"images/{index}.png", index) for index in range(200)]
    command = [sys.executable, "-m", "mmwsl", "proposals", *MAKE_ARGUMENTS.split()]
    command += ["--workers", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (
            os.path.exists("new.db") and len(ProposalStore("new.db"))
        ):
            time.sleep(0.005)
        process.kill()
        process.communicate(timeout=30)  # The pipe stays open until every worker has exited.
    summary = make_proposals(paths[:8] + paths[-2:], "new.db", "selective-search", workers=1)
    assert summary.skipped_count > 0 and summary.generated_count > 0
    for path in paths[:3]:
        expected = propose(path, "selective-search")
        np.testing.assert_array_equal(ProposalStore("new.db").get(path).boxes, expected.boxes)


def test_export_output_loads_in_mmdet_and_round_trips():
    from mmdet.datasets import VOCDataset
    from mmdet.datasets.transforms import LoadProposals

    run_command("export s.db VOC2007 --split val -o p.pkl")
    dataset = VOCDataset(
        data_root=os.getcwd(),
        ann_file="VOC2007/ImageSets/Main/val.txt",
        data_prefix={"sub_data_root": "VOC2007/"},
        proposal_file="p.pkl",
        pipeline=[LoadProposals()],
    )
    np.testing.assert_array_equal([dataset[i]["proposals"] for i in (0, 1)], [BOXES, BOXES])
    np.testing.assert_array_equal(dataset[0]["proposals_scores"], SCORES)
    assert "scores" not in pickle.loads(Path("p.pkl").read_bytes())["JPEGImages/img_a.jpg"]
    assert b"multiarray" not in Path("p.pkl").read_bytes()  # NumPy 2 moved that module.

    run_command("import p.pkl VOC2007 --split val -o imported.db")
    imported = ProposalStore("imported.db").get("VOC2007/JPEGImages/007.jpg")
    assert (imported.boxes.tolist(), imported.scores.tolist()) == (BOXES.tolist(), SCORES.tolist())


def test_import_mmdet_dump_preserves_boxes_and_scores():
    import torch
    from mmdet.evaluation import DumpProposals

    path = "VOC2007/JPEGImages/007.jpg"
    instances = {"bboxes": torch.tensor(BOXES), "scores": torch.tensor(SCORES)}
    metric = DumpProposals(output_dir="dump")
    metric.process([], [{"img_path": path, "pred_instances": instances}])
    metric.compute_metrics(metric.results)
    run_command(f"import dump/proposals.pkl {path} -o imported.db")
    imported = ProposalStore("imported.db").get(path)
    assert (imported.boxes.tolist(), imported.scores.tolist()) == (BOXES.tolist(), SCORES.tolist())


def test_import_ambiguous_box_format_names_flags():
    from scipy.io import savemat

    savemat("007.mat", {"boxes": [[5, 10, 20, 30]]})
    with pytest.raises(SystemExit, match=r"set --order .* --base "):
        run_command("import 007.mat VOC2007/JPEGImages/007.jpg -o imported.db")


def test_export_colliding_keys_exits():
    save_image("images/a/x/1.png", 0)
    save_image("images/b/x/1.png", 1)
    with pytest.raises(SystemExit, match=r"as x/1\.png"):
        run_command("export s.db images -o p.pkl")


def test_recall_min_size_reports_missed_small_objects(capsys):
    def get_report_rows(options):
        run_command(f"recall s.db . --split val {options}")
        lines = capsys.readouterr().out.splitlines()
        return {name: values for name, *values in map(str.split, filter(None, lines))}

    assert get_report_rows("")["bird"] == ["2", "1.000", "1.000", "1.000"]
    assert Image.open("s.db.recall.png").format == "PNG"
    filtered_rows = get_report_rows("--min-size 20 --plot r.svg")
    assert filtered_rows["bird"] == ["2", "0.000", "0.000", "0.042", "2"]
    assert filtered_rows["dog"] == ["2", "1.000", "1.000", "1.000", "0"]


def test_actions_never_overwrite_inputs():
    image_path = Path("VOC2007/JPEGImages/007.jpg")
    original_bytes = image_path.read_bytes()
    Path("s.db").rename("s.pkl")
    for arguments, message in [
        ("export s.pkl . --split val -o VOC2007/../s.pkl", "was not written by mmwsl"),
        (f"recall s.pkl . --split val --plot {image_path}", "was not written by mmwsl"),
        (f"make {image_path} --method selective-search -o {image_path}", "not a proposal store"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run_command(arguments)
    run_command("show s.pkl . --split val -o VOC2007/JPEGImages")
    assert image_path.read_bytes() == original_bytes
    assert read_image(f"{image_path}.proposals.png").shape == (533, 800, 3)


def test_help_does_not_import_numpy():
    command = [sys.executable, "-m", "mmwsl", "proposals", "make", "--help"]
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    result = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    assert "argparse" in result.stderr and "numpy" not in result.stderr
