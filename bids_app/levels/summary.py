"""The last lines of a run, and its outcome."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path

from ..api import Outcome
from ..outputs.results import Result
from ..preprocessing.schedule import Placed

log = logging.getLogger(__name__)


def finish(
    out_dir: Path,
    placed: Sequence[Placed],
    failures: dict[str, str],
    results: Sequence[Result] = (),
    model: Path | None = None,
    report: Path | None = None,
) -> Outcome:
    for scan, cause in failures.items():
        log.warning("%s failed: %s.", scan, cause)
    skipped = sum(bool(each.scan.skipped) for each in placed)
    failed = sum(each.scan.title in failures for each in placed)
    log.info("%d done, %d skipped, %d failed.", len(placed) - skipped - failed, skipped, failed)
    for name, path in (("Model", model), ("Report", report)):
        if path:
            log.info("%s: %s", name, path)
    return Outcome(out_dir, [result.row() for result in results], failures, model, report)


def from_source(failures: dict[str, str]) -> dict[str, str]:
    """Both cohorts may have a scan of one name."""
    return {f"source {scan}": cause for scan, cause in failures.items()}
