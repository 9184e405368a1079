"""The cohort's page: what was done, what adaptation did, and which scans to look at."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from ..outputs.files import read_json, write_json
from ..outputs.names import FolderFiles, ScanFiles, cohort_files
from ..outputs.results import Result
from ..preprocessing.record import Record
from ..preprocessing.schedule import Placed
from .pages import write_page
from .subject import QUALITY, ScanReport

# In robust SDs from the cohort's median.
OUTLIER = 3.5
SCREENED = {"warped_score": -1, "affine_score": -1, "brain_ml": 0, "motion_mm": 1}


@dataclass(frozen=True)
class Row:
    before: Result
    after: Result
    record: Record | None
    doubts: list[str]

    @property
    def changed(self) -> bool:
        return self.before.prediction != self.after.prediction


def save_group_results(out_dir: Path, placed: Sequence[Placed], results: Sequence[Result]) -> None:
    """What the page is built from, so that `--reports-only` knows who was in the cohort."""
    records = {each.scan.name: each.record for each in placed}
    entries = []
    for before, after in zip(results[::2], results[1::2], strict=True):
        record = records[after.scan]
        brief = [asdict(replace(result, leading={})) for result in (before, after)]
        entries.append({"results": brief, "record": record and asdict(record)})
    write_json(FolderFiles(out_dir).log("group_results.json"), entries)


def write_group_page(out_dir: Path) -> Path:
    files = FolderFiles(out_dir)
    rows = []
    for entry in read_json(files.log("group_results.json")):
        before, after = (Result(**fields) for fields in entry["results"])
        record = Record(**entry["record"]) if entry["record"] else None
        report = ScanReport(
            ScanFiles(out_dir, out_dir, ""), record, {"unadapted": before, "adapted": after}
        )
        rows.append(Row(before, after, record, report.doubts))
    done = [row for row in rows if row.after.status == "done"]
    return write_page(
        out_dir,
        "group",
        "group.html",
        rows=rows,
        model=rows[0].after.model,
        counts=Counter(row.after.status for row in rows),
        before=Counter(row.before.prediction for row in done),
        after=Counter(row.after.prediction for row in done),
        changed=[row for row in done if row.changed],
        common=[d for d in done[0].doubts if all(d in row.doubts for row in done)]
        if done[1:]
        else [],
        outliers=quality_outliers(done),
        summary=read_json(files.log("group.json")),
        cohort=cohort_files(out_dir),
    )


def quality_outliers(rows: Sequence[Row]) -> list[tuple[Result, str]]:
    """Scans that passed, but are far from the rest in the direction that is worse."""
    measured = defaultdict(list)
    for row in rows:
        for name, value in row.record.quality.items() if row.record else ():
            if name in SCREENED and value is not None:
                measured[name].append((row.after, value))
    outliers = []
    for name, pairs in measured.items():
        values = np.array([value for _, value in pairs])
        median = np.median(values)
        spread = max(1.4826 * np.median(abs(values - median)), 0.02 * abs(median), 1e-9)
        for result, value in pairs:
            distance = (value - median) / spread
            if (SCREENED[name] * distance or abs(distance)) > OUTLIER:
                outliers.append(
                    (result, f"{QUALITY[name]}: {value:g}, against a median of {median:g}")
                )
    return outliers
