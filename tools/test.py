"""Evaluate a trained model, and optionally save its predictions or their visualizations."""

from mmwsl.apis.test import evaluate_checkpoints
from mmwsl.cli.errors import exit_on_bad_input
from mmwsl.cli.tool_args import build_tool_parser, load_config_from_args


def main() -> None:
    parser = build_tool_parser(__doc__)
    add = parser.add_argument
    add("checkpoints", nargs="+", metavar="checkpoint", help="several are averaged as an ensemble")
    add("--tta", action="store_true", help="average over scales and flips")
    add("--out", help="a .pkl file for detections, or a directory for masks")
    add("--show-dir", help="a directory for visualizations of the predictions")
    args = parser.parse_args()
    with exit_on_bad_input(parser):
        cfg = load_config_from_args(args)
        evaluate_checkpoints(cfg, args.checkpoints, args.amp, args.tta, args.out, args.show_dir)


if __name__ == "__main__":
    main()
