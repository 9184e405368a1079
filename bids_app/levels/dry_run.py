"""`--dry-run`: what would be done, from names and headers alone."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..api import Outcome
from ..inputs.tables import TableError
from ..models.settings import Settings
from ..preprocessing.schedule import IMAGES, Placed
from ..session import Session
from ..workflows.errors import ScanError
from ..workflows.reader import read_header

# Rounded from docs/performance.md: CPU seconds and megabytes a scan, and CPU seconds a step.
SCAN_SECONDS = {"t1w": 7.0, "dwi": 110.0, "connectome": 0.05, "features": 0.02}
SYN_SECONDS = 70.0
SCAN_MB = {"t1w": 10.0, "dwi": 1.0, "connectome": 0.3, "features": 0.05}
STEP_SECONDS = {"compact": 0.2, "paper": 4.5}


def dry_run(
    session: Session,
    placed: Sequence[Placed],
    sources: Sequence[Placed],
    training: Settings | None,
    runs: int,
) -> Outcome:
    """Prints to standard output, a line a scan, so that it can be searched."""
    problems = {}
    seconds = megabytes = 0.0
    for side, cohort in (("", placed), ("source ", sources)):
        for each in cohort:
            scan = each.scan
            verdict, detail = _verdict(each)
            print(f"{verdict:8}{side}{scan.title}{f': {detail}' * bool(detail)}")
            if verdict == "fail":
                problems[side + scan.title] = detail
            elif verdict == "use":
                is_syn = scan.kind in IMAGES and each.settings["registration"] == "syn"
                computed = not (each.task and each.task.earlier)
                seconds += computed * (SCAN_SECONDS[scan.kind] + SYN_SECONDS * is_syn)
                megabytes += SCAN_MB[scan.kind]
    seconds /= session.resources.workers
    if training:
        seconds += (
            runs * training.training.steps * STEP_SECONDS[training.preset] / session.resources.cores
        )
    skipped = sum(bool(each.scan.skipped) for each in placed)
    print(
        f"{len(placed) + len(sources) - skipped - len(problems)} to use, {skipped} passed over, "
        f"{len(problems)} that would fail. Roughly {math.ceil(seconds / 60)} min on "
        f"{session.resources.cores} CPU cores, and {math.ceil(megabytes)} MB of disk."
    )
    return Outcome(session.request.out, failures=problems)


def _verdict(placed: Placed) -> tuple[str, str]:
    scan = placed.scan
    if scan.skipped:
        return "skip", scan.skipped
    try:
        if scan.kind == "connectome" and not scan.digest:
            raise TableError(
                scan.path, "it cannot be read; in a DataLad dataset, run `datalad get`"
            )
        if scan.kind not in IMAGES:
            return "use", ""
        if not placed.task:
            return ("fail", placed.problem) if placed.problem else ("done", "")
        return "use", " ".join(read_header(scan.path, series=scan.kind == "dwi").notes)
    except TableError as error:
        return "fail", error.cause
    except ScanError as error:
        return "fail", str(error)
