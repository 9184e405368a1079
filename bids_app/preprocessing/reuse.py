"""Finding work that is already done in the folders given to `--derivatives`."""

from __future__ import annotations

import glob
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..inputs.scan import Scan, parse_name
from ..outputs.names import RECORD_ENDING, ScanFiles
from .record import Record

PIPELINE_KEYS = ("space", "desc", "res")


@dataclass(frozen=True)
class Borrowed:
    """Other pipelines' files that stand in for our steps. `image` is a corrected T1w."""

    image: Path | None = None
    mask: Path | None = None
    dwi: Path | None = None
    parcellation: Path | None = None


@dataclass(frozen=True)
class Derivatives:
    folders: Sequence[Path]

    def earlier_output(self, scan: Scan, settings: dict[str, str]) -> ScanFiles | None:
        """CrossDx's own, by content. The same name is tried first, since that needs no index."""
        for folder in self.folders:
            if is_preprocessed(files := ScanFiles.of(folder, scan), scan, settings):
                return files
        candidates = self._by_content.get(scan.digest, [])
        return next((each for each in candidates if is_preprocessed(each, scan, settings)), None)

    def borrowed(self, scan: Scan) -> Borrowed:
        """Other pipelines keep no digest, so their files are found by name."""
        if scan.kind == "t1w":
            # fMRIPrep merges a person's T1w scans, and its image is none of them in particular.
            alone = len(list((scan.root / scan.participant).rglob("*_T1w.nii*"))) == 1
            return Borrowed(*self._anatomy(scan, alone, spaces=(None, "T1w")))
        dwi = self._find(scan, "dwi", "dwi", False, ("ACPC", "T1w"))
        parcellation = self._destrieux(scan)
        # FreeSurfer's regions lie on the T1w as it was scanned, and QSIPrep turns its own copy.
        spaces = (None, "T1w") if parcellation else (None, "T1w", "ACPC")
        others = [f for f in self.folders if not (parcellation and dwi and dwi.is_relative_to(f))]
        image, mask = Derivatives(others)._anatomy(scan, True, spaces)
        return Borrowed(image, mask, dwi, parcellation)

    @cached_property
    def _by_content(self) -> dict[str, list[ScanFiles]]:
        index: dict[str, list[ScanFiles]] = {}
        for folder in self.folders:
            for pattern in (
                "sub-*/*",
                "sub-*/ses-*/*",
                "source/*/sub-*/*",
                "source/*/sub-*/ses-*/*",
            ):
                for path in sorted(folder.glob(f"{pattern}/*{RECORD_ENDING}")):
                    if record := Record.load(path):
                        index.setdefault(record.digest, []).append(ScanFiles.beside(path))
        return index

    def _anatomy(
        self, scan: Scan, loosely: bool, spaces: tuple[str | None, ...]
    ) -> tuple[Path | None, Path | None]:
        image = self._find(scan, "anat", "T1w", loosely, spaces)
        if image is None:
            return None, None
        stem = image.name.partition("_desc-")[0]
        mask = next(image.parent.glob(f"{glob.escape(stem)}_desc-brain_mask.nii*"), None)
        return (image, mask) if mask else (None, None)

    def _find(
        self,
        scan: Scan,
        datatype: str,
        suffix: str,
        loosely: bool,
        spaces: tuple[str | None, ...],
    ) -> Path | None:
        """The file with the scan's own entities or, `loosely`, with some of them."""
        own = {key: value for key, value in scan.entities.items() if key not in PIPELINE_KEYS}
        for folder in self.folders:
            subject = folder / scan.participant
            for place in (subject / (scan.session or "") / datatype, subject / datatype):
                for path in sorted(place.glob(f"*_desc-preproc_{suffix}.nii*")):
                    theirs = parse_name(path.name)[0]
                    space = theirs.get("space")
                    theirs = {k: value for k, value in theirs.items() if k not in PIPELINE_KEYS}
                    if space in spaces and (
                        theirs == own or (loosely and theirs.items() <= own.items())
                    ):
                        return path
        return None

    def _destrieux(self, scan: Scan) -> Path | None:
        subjects = [f"{scan.participant}_{scan.session}"] * bool(scan.session) + [scan.participant]
        patterns = [
            f"{base}{glob.escape(subject)}/mri/aparc.a2009s+aseg.{ending}"
            for base in ("", "sourcedata/freesurfer/")
            for subject in subjects
            for ending in ("mgz", "nii*")
        ]
        return next(
            (p for f in self.folders for pattern in patterns for p in f.glob(pattern)), None
        )


def is_preprocessed(files: ScanFiles, scan: Scan, settings: dict[str, str]) -> bool:
    """Whether these files are this content's, under these settings, and all still there."""
    record = Record.load(files.record)
    if not record or not scan.digest or (record.digest, record.settings) != (scan.digest, settings):
        return False
    return bool(record.reason) or all(path.exists() for path in record.products(files))
