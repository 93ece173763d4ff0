"""Search per-class thresholds on ground-truth masks, and write a config that uses them.

This is pixel-level supervision, so the new config prefixes its metrics with thresholds_from_masks.
"""

from pathlib import Path

from mmwsl.apis.config import iter_dataset_cfgs
from mmwsl.apis.threshold_search import search_thresholds, write_threshold_config
from mmwsl.cli.errors import exit_on_bad_input
from mmwsl.cli.tool_args import build_tool_parser, load_config_from_args
from mmwsl.utils.errors import InputError


def main() -> None:
    parser = build_tool_parser(__doc__)
    add = parser.add_argument
    add("checkpoint", help="a checkpoint file")
    add("--split", default="Segmentation/train", help="the split to search on (%(default)s)")
    add("--out", type=Path, required=True, help="the config file to create")
    args = parser.parse_args()
    with exit_on_bad_input(parser):
        if args.out.exists():  # Checked before the search, which is slow.
            raise InputError(f"{args.out} already exists: choose another `out`")
        cfg = load_config_from_args(args)
        for dataset_cfg in iter_dataset_cfgs(cfg, "test"):
            dataset_cfg["split"] = args.split
        thresholds = search_thresholds(cfg, args.checkpoint)
        write_threshold_config(args.out, args.config, thresholds, args.split)
        print(f"Wrote {args.out}")


if __name__ == "__main__":
    main()
