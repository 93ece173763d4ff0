"""Train a model from image-level tags."""

from mmwsl.apis.train import train_model
from mmwsl.cli.errors import exit_on_bad_input
from mmwsl.cli.tool_args import build_tool_parser, load_config_from_args


def main() -> None:
    parser = build_tool_parser(__doc__)
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="CHECKPOINT",
        help="resume from this checkpoint, or from the last one in the work directory",
    )
    args = parser.parse_args()
    with exit_on_bad_input(parser):
        cfg = load_config_from_args(args)
        if args.resume:
            cfg.resume = True
            cfg.load_from = None if args.resume == "auto" else args.resume
        train_model(cfg, args.amp)


if __name__ == "__main__":
    main()
