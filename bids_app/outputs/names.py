"""The name of every file in an output folder."""

from __future__ import annotations

import glob
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..inputs.scan import Scan

SPACE = "MNI152NLin2009aSym"
Stage = Literal["unadapted", "adapted"]
STAGES: tuple[Stage, ...] = ("unadapted", "adapted")
RECORD_ENDING = "_desc-preproc_qc.json"


def sidecar(path: Path) -> Path:
    return path.with_name(path.name.split(".")[0] + ".json")


@dataclass(frozen=True)
class ScanFiles:
    """One scan's outputs: `stem` begins each name, in `folder` or, for pictures, `figures`."""

    folder: Path
    figures: Path
    stem: str

    @classmethod
    def of(cls, out_dir: Path, scan: Scan) -> ScanFiles:
        subject = out_dir / scan.participant
        return cls(subject / (scan.session or "") / scan.datatype, subject / "figures", scan.stem)

    @classmethod
    def beside(cls, record: Path) -> ScanFiles:
        """The outputs that a preprocessing record, or a table of predictions, belongs to."""
        subject = next(folder for folder in record.parents if folder.name.startswith("sub-"))
        return cls(record.parent, subject / "figures", record.name.rpartition("_desc-")[0])

    def _named(self, ending: str) -> Path:
        return self.folder / f"{self.stem}{ending}"

    @property
    def record(self) -> Path:
        return self._named(RECORD_ENDING)

    @property
    def mask(self) -> Path:
        return self._named("_desc-brain_mask.nii.gz")

    @property
    def image(self) -> Path:
        return self._named(f"_space-{SPACE}_desc-preproc_T1w.nii.gz")

    @property
    def affine_image(self) -> Path:
        return self._named(f"_space-{SPACE}_res-2_desc-affine_T1w.nii.gz")

    @property
    def transform(self) -> Path:
        return self._named(f"_from-T1w_to-{SPACE}_mode-image_xfm.h5")

    def connectome(self, atlas: str) -> Path:
        return self._named(f"_atlas-{atlas}_meas-count_relmat.dense.tsv")

    def predictions(self, stage: Stage) -> Path:
        return self._named(f"_desc-{stage}_predictions.tsv")

    def regions(self, stage: Stage) -> Path:
        return self._named(f"_desc-{stage}_regions.tsv")

    def volume_map(self, stage: Stage, measure: str) -> Path:
        return self._named(f"_space-{SPACE}_desc-{stage}{measure.title()}_statmap.nii.gz")

    def matrix_map(self, stage: Stage, measure: str) -> Path:
        return self._named(f"_desc-{stage}{measure.title()}_relmat.dense.tsv")

    def figure(self, subject: str, kind: str = "jpg") -> Path:
        return self.figures / f"{self.stem}_desc-{subject}_figure.{kind}"

    def owned(self) -> list[Path]:
        """Every existing file of this scan, and none of a scan with more entities."""
        stem = glob.escape(self.stem)
        starts = ("_desc-", "_space-", "_from-", "_atlas-")
        data = (path for start in starts for path in self.folder.glob(f"{stem}{start}*"))
        return sorted([*data, *self.figures.glob(f"{stem}_desc-*")])


def cohort_files(out_dir: Path) -> ScanFiles:
    """Cohort means are named like a scan's maps."""
    return ScanFiles(out_dir / "group", out_dir / "figures", "group")


@dataclass(frozen=True)
class FolderFiles:
    """The outputs that belong to no one scan."""

    out_dir: Path

    @property
    def description(self) -> Path:
        return self.out_dir / "dataset_description.json"

    @property
    def model(self) -> Path:
        return self.out_dir / "model"

    @property
    def source_model(self) -> Path:
        return self.out_dir / "source_model"

    def log(self, name: str) -> Path:
        return self.out_dir / "logs" / name

    def figure(self, name: str) -> Path:
        return self.out_dir / "figures" / f"{name}.svg"

    def page(self, name: str) -> Path:
        return self.out_dir / f"{name}.html"

    def table(self, name: str, kind: str = "tsv") -> Path:
        return self.out_dir / f"{name}.{kind}"
