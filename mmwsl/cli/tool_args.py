"""The arguments that the config-based scripts in `tools/` have in common."""

import argparse
import os

from mmengine.config import Config, DictAction

from mmwsl.apis.config import SHORT_OPTIONS, load_config


def build_tool_parser(description: str | None) -> argparse.ArgumentParser:
    """Build a parser for a config file and its overrides.

    Args:
        description: The script's description, for its help text.

    Returns:
        The parser, to which a script adds its specific arguments.
    """
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("config", help="a config file")
    add("--work-dir", help="the directory for logs and checkpoints (default: work_dirs/CONFIG)")
    add("--data-root", help="the dataset directory, such as VOCdevkit")
    add("--train-split", help="the split to train on, such as train")
    add("--test-split", help="the split to score, such as val or Segmentation/val")
    add("--amp", action="store_true", help="mixed precision: float16 on a GPU, bfloat16 on a CPU")
    add("--cfg-options", nargs="+", action=DictAction, metavar="KEY=VALUE", help="config overrides")
    add("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    add("--local_rank", "--local-rank", type=int, default=0, help=argparse.SUPPRESS)
    return parser


def load_config_from_args(args: argparse.Namespace) -> Config:
    """Load the config that a command line names, and apply its overrides.

    The environment variable `LOCAL_RANK` is set from the arguments if it is unset.

    Args:
        args: The arguments that a parser from `build_tool_parser` returned.

    Returns:
        The config. A dedicated option takes precedence over the same key in `--cfg-options`.
    """
    os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    options = {name: getattr(args, name) for name in ("work_dir", "launcher", *SHORT_OPTIONS)}
    overrides = {name: value for name, value in options.items() if value is not None}
    return load_config(args.config, (args.cfg_options or {}) | overrides)
