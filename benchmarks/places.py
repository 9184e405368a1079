"""Where the public data are, and where the benchmarks keep what they make."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import pandas as pd

import bids_app
from bids_app.workflows.reader import read_anatomy


def _folder(variable: str, holds: str) -> Path:
    if variable not in os.environ:
        raise SystemExit(f"Set {variable} to {holds}.")
    return Path(os.environ[variable]).resolve()


def dataset(name: str) -> Path:
    return _folder("CROSSDX_TEST_DATA", "the public datasets of docs/results.md") / name


def scratch(name: str) -> Path:
    """Kept between runs, so that each benchmark resumes and cohorts are preprocessed once."""
    return _folder("CROSSDX_SCRATCH", "a folder outside the checkout, with 10 GB free") / name


def preprocessed(*names: str) -> list[Path]:
    """The derivatives of T1w datasets, made if they are not there."""
    for name in names:
        bids_app.participant(dataset(f"t1w/{name}"), scratch(name), preprocess_only=True)
    return [scratch(name) for name in names]


def participants(name: str) -> pd.DataFrame:
    return pd.read_csv(dataset(name) / "participants.tsv", sep="\t", index_col="participant_id")


def t1w_of(name: str, person: str) -> Path:
    return dataset(f"t1w/{name}") / person / "anat" / f"{person}_T1w.nii.gz"


def coarse_copy(name: str, person: str, size_mm: int) -> Path:
    path = scratch(f"coarse/{person}_acq-{size_mm}mm_T1w.nii.gz")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        copy = read_anatomy(t1w_of(name, person))[0].isotropic(size_mm, margin_mm=0)
        nib.Nifti1Image(copy.data, copy.affine).to_filename(path)
    return path


def linked_dataset(
    folder: Path, title: str, files: Mapping[str, Path], table: pd.DataFrame | None = None
) -> Path:
    """A BIDS dataset whose T1w `files`, by their new names, are links."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "dataset_description.json").write_text(
        f'{{"Name": "{title}", "BIDSVersion": "1.10.0"}}'
    )
    for name, original in files.items():
        link = folder / name.partition("_")[0] / "anat" / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(original)
    if table is not None:
        table.to_csv(folder / "participants.tsv", sep="\t", na_rep="n/a")
    return folder


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(markdown_table(columns, rows), flush=True)


def markdown_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    cells = ([f"{c:.3f}" if isinstance(c, float) else str(c) for c in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)
