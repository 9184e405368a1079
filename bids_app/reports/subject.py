"""One page a participant: the prediction, the reasons to doubt it, and the evidence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..models.description import UNKNOWN
from ..outputs.names import RECORD_ENDING, STAGES, ScanFiles, Stage
from ..outputs.results import Result
from ..preprocessing.record import Record
from .pages import write_page

CLOSE_CALL = 0.2
WEAK_ALIGNMENT = 0.72
QUALITY = {
    "affine_score": "Alignment after affine registration",
    "warped_score": "Alignment after non-linear registration",
    "coverage": "Share of the template's brain covered",
    "stretch": "Largest scale over smallest",
    "tilt": "Tilt from upright, degrees",
    "brain_ml": "Brain mask, ml",
    "slice_mm": "Thickest voxel side, mm",
    "motion_mm": "Largest head movement, mm",
    "dwi_alignment": "Alignment of the diffusion scan to the T1w",
    "streamlines": "Streamlines counted",
}


@dataclass(frozen=True)
class ScanReport:
    files: ScanFiles
    record: Record | None
    results: dict[Stage, Result] = field(default_factory=dict)

    @classmethod
    def load(cls, files: ScanFiles) -> ScanReport:
        results = {stage: Result.load(files.predictions(stage)) for stage in STAGES}
        return cls(files, Record.load(files.record), {s: r for s, r in results.items() if r})

    @property
    def latest(self) -> Result | None:
        return self.results.get("adapted") or self.results.get("unadapted")

    @property
    def name(self) -> str:
        known = self.latest or self.record
        return known.scan if known else self.files.stem

    @property
    def reason(self) -> str | None:
        known = self.latest or self.record
        return known.reason if known else None

    @property
    def doubts(self) -> list[str]:
        notes = list(self.record.notes) if self.record else []
        score = self.record.quality.get("warped_score") if self.record else None
        if score is not None and score < WEAK_ALIGNMENT:
            notes.append(f"Alignment is weak ({score:.2f}). Look at the overlays.")
        result = self.latest
        if result is None or result.status != "done":
            return notes
        second, first = sorted(result.probabilities.values())[-2:]
        doubts = {
            "The scan is unlike every class that the model knows.": result.prediction == UNKNOWN,
            f"The scan is outside what the model has seen: {result.novelty or 0:.0%} of held-out "
            "source scans are more typical.": result.atypical,
            "It is a close call between two classes.": first - second < CLOSE_CALL,
            "Adaptation changed the prediction.": len({r.prediction for r in self.results.values()})
            > 1,
        }
        return [*(text for text, applies in doubts.items() if applies), *result.notes, *notes]


def write_subject_pages(out_dir: Path, participants: Sequence[str]) -> list[Path]:
    """From every result in each participant's folder, whichever job wrote it."""
    pages = []
    for participant in participants:
        written = (
            path
            for ending in (RECORD_ENDING, "_predictions.tsv")
            for path in (out_dir / participant).rglob(f"sub-*{ending}")
        )
        found = sorted(set(map(ScanFiles.beside, written)), key=lambda files: files.record)
        scans = [ScanReport.load(files) for files in found]
        pages.append(write_page(out_dir, participant, "subject.html", scans=scans, quality=QUALITY))
    return pages
