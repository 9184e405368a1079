"""The `bids_app` command. Nothing heavy is imported until the arguments are parsed."""

from __future__ import annotations

import argparse
import logging
import signal
import sys
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, NoReturn

from . import api
from .errors import CrossDxError, UsageError
from .request import LEVELS, OTHER, Request
from .version import software


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(UsageError.exit_code, f"{self.prog}: {message}. See {self.prog} --help.\n")


class ListModels(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from .models.card import RESEARCH_ONLY
        from .models.storage import bundled_names, open_model

        for name in bundled_names():
            description = open_model(name).description
            print(f"{name:12}{description.input.kind:12}predicts {description.predicts}")
        print(RESEARCH_ONLY)
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="bids_app",
        usage="%(prog)s BIDS_DIR OUT_DIR LEVEL [options]",
        description="CrossDx adapts a brain MRI classifier to a site without labels. "
        "For research only.",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.add_argument("bids_dir", metavar="BIDS_DIR", help="the dataset; never written to")
    parser.add_argument("out_dir", metavar="OUT_DIR", help="the folder for its derivatives")
    levels = "; ".join(f"{name}: {text}" for name, text in LEVELS.items())
    parser.add_argument("level", metavar="LEVEL", choices=LEVELS, help=levels)
    groups: dict[str, Any] = {}
    for option in fields(Request)[2:]:
        title = option.metadata["group"]
        if title not in groups:
            groups[title] = parser.add_argument_group(title)
        names = (f"--{option.name.replace('_', '-')}", *option.metadata["aliases"])
        groups[title].add_argument(*names, dest=option.name, **option.metadata["flag"])
    other = groups[OTHER]
    other.add_argument("--list-models", action=ListModels, nargs=0, help="show the bundled models")
    other.add_argument("--verbose", "-v", action="count", help="log each scan and step")
    other.add_argument("--version", action="version", version=software())
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    log = logging.getLogger("bids_app")
    log.setLevel(logging.DEBUG if options.pop("verbose", 0) else logging.INFO)
    # SLURM ends a job with SIGTERM. As an interrupt, it stops the workers too.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        outcome: api.Outcome = getattr(api, options.pop("level"))(**options)
    except CrossDxError as error:
        print(f"bids_app: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        print("bids_app: Stopped. The same command resumes.", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
    return outcome.exit_code
