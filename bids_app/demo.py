"""Two simulated sites, through train, participant and group: python -m bids_app.demo FOLDER"""

from __future__ import annotations

import shlex
import sys
from pathlib import Path

from .cli import main as bids_app
from .simulation import CLASSES, simulate_study

STEPS = 200


def main(folder: Path) -> int:
    source, target = simulate_study(folder)
    trained, out = folder / "trained", folder / "out"
    commands = (
        [
            source,
            trained,
            "train",
            "--label-column",
            "group",
            "--classes",
            *CLASSES,
            "--steps",
            STEPS,
        ],
        [target, out, "participant", "--model", trained / "model"],
        [target, out, "group"],
    )
    for command in commands:
        arguments = list(map(str, command))
        print(f"\n$ bids_app {shlex.join(arguments)}", flush=True)
        if code := bids_app(arguments):
            return code
    print(f"\nThe report on the simulated site is {(out / 'group.html').resolve()}")
    return 0


if __name__ == "__main__":
    raise SystemExit(main(Path(sys.argv[1] if sys.argv[1:] else "demo")))
