"""What the alignment check passes and fails: python -m benchmarks.alignment"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np

import bids_app
from bids_app.preprocessing.record import Record
from bids_app.workflows.reader import read_anatomy
from bids_app.workflows.volume import Volume

from .places import linked_dataset, preprocessed, print_table, scratch, t1w_of

REAL = (
    "ixi-guys",
    "ixi-hh",
    "ixi-hh-2mm",
    "ixi-hh-head",
    "depression",
    "oasis-labelled",
    "scanners",
)
ORIGINALS = {"head": ("ixi-hh-head", "sub-IXI012"), "brain": ("depression", "sub-01")}
WRONG_AXES = {"flipAP": (1, -2, 3), "flipSI": (1, 2, -3), "swapYZ": (1, 3, 2), "swapXY": (2, 1, 3)}


def spoiled(head: Volume, centre: np.ndarray) -> Iterator[tuple[str, Volume]]:
    random = np.random.default_rng(0)
    yield "noise", head.with_data(random.rayleigh(100, head.data.shape).astype(np.float32))
    yield (
        "inverted",
        head.with_data((np.percentile(head.data, 99.9) - head.data).clip(0) * (head.data > 0)),
    )
    middle = np.rint(nib.affines.apply_affine(np.linalg.inv(head.affine), centre)).astype(int)
    for axis, name in enumerate(("sagittal", "coronal", "axial")):
        for thickness in (40, 80):
            half = round(thickness / 2 / head.spacing[axis])
            kept = abs(np.indices(head.data.shape)[axis] - middle[axis] + 0.5) < half
            slab = head.with_data(head.data * kept)
            yield f"{name}{thickness}", slab.cropped(0)
            if thickness == 80:
                yield f"{name}{thickness}padded", slab
    for name, axes in WRONG_AXES.items():
        turn = np.eye(3)[np.abs(axes) - 1] * np.sign(axes)[:, None]
        yield name, Volume(head.data, nib.affines.from_matvec(turn) @ head.affine)


def records(folder: Path) -> list[Record]:
    return list(filter(None, map(Record.load, sorted(folder.rglob("*_qc.json")))))


def main() -> None:
    real = [r for folder in preprocessed(*REAL) for r in records(folder) if "fruit" not in r.scan]
    print(f"{sum(not record.reason for record in real)} of {len(real)} real brains pass.")
    names = ("affine_score", "warped_score", "coverage", "stretch")
    scores = np.array([[record.quality[name] for name in names] for record in real], float)
    print_table(("Real brains", *names), [("lowest", *scores.min(0)), ("highest", *scores.max(0))])
    files = {}
    for kind, (name, person) in ORIGINALS.items():
        mask = Volume.load(next((scratch(name) / person).rglob("*_mask.nii.gz")))
        for fault, volume in spoiled(
            read_anatomy(t1w_of(name, person))[0].reoriented(), mask.centroid()
        ):
            path = scratch(f"spoiled/sub-{kind}_acq-{fault}_T1w.nii")
            path.parent.mkdir(exist_ok=True)
            files[path.name] = Path(volume.save(path))
    out = scratch("spoiled-preprocessed")
    bids_app.participant(
        linked_dataset(scratch("spoiled-heads"), "Spoiled", files), out, preprocess_only=True
    )
    rows = (
        (
            Path(r.scan).name,
            *(r.quality.get(name, "") for name in names),
            "fails" if r.reason else "PASSES",
        )
        for r in records(out)
    )
    print_table(("Scan", *names, "Verdict"), rows)


if __name__ == "__main__":
    main()
