"""Simulated T1w cohorts made from the template: atrophy as the class, a scanner as the site."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from .outputs.files import replacing, write_json, write_table
from .workflows.template import template
from .workflows.volume import Array, Volume

CLASSES = ("control", "atrophy")
PEOPLE = 20


@dataclass(frozen=True)
class Scanner:
    """`contrast` is an exponent, `bias` the log field's SD, and `noise` a share of white matter."""

    contrast: float = 1.0
    bias: float = 0.05
    noise: float = 0.02


def simulate_brain(atrophy: bool, scanner: Scanner, random: np.random.Generator) -> Volume:
    """A skull-stripped brain at 2 mm. Atrophy lets fluid eat into the tissue next to it."""
    grid = template().isotropic(2.0, margin_mm=14)
    anatomy = grid.data
    inside = ndimage.binary_fill_holes(anatomy > 0.1)
    if atrophy:
        shrunk = ndimage.minimum_filter(np.where(inside, anatomy, 1), size=3)
        anatomy = anatomy + random.uniform(0.5, 0.9) * (np.minimum(shrunk, anatomy) - anatomy)
    turn = Rotation.from_rotvec(random.normal(0, 3, 3), degrees=True).as_matrix()
    pose = nib.affines.from_matvec(turn * random.normal(1.04, 0.02, 3), random.normal(0, 2, 3))
    points = nib.affines.apply_affine(pose @ grid.affine, np.indices(anatomy.shape).T).T
    points += np.stack([1.5 * _smooth_field(anatomy.shape, 8, random) for _ in range(3)])
    image, mask = (grid.with_data(part.astype(float)).at(points) for part in (anatomy, inside))
    image = image.clip(0) ** scanner.contrast * np.exp(
        scanner.bias * _smooth_field(image.shape, 3, random)
    )
    image += random.normal(0, scanner.noise, image.shape)
    return grid.with_data((1000 * image.clip(0.02) * (mask > 0.5)).astype(np.int16))


def simulate_site(folder: Path, people: int, scanner: Scanner, seed: int) -> Path:
    """A BIDS dataset whose column `group` alternates between the classes."""
    rows = []
    for number in range(people):
        person, label = f"sub-{number + 1:02d}", number % 2
        rows.append({"participant_id": person, "group": CLASSES[label]})
        path = folder / person / "anat" / f"{person}_T1w.nii.gz"
        if not path.exists():
            with replacing(path) as partial:
                simulate_brain(bool(label), scanner, np.random.default_rng([seed, number])).save(
                    partial
                )
    write_table(folder / "participants.tsv", list(rows[0]), rows)
    name = f"simulated site {folder.name}"
    write_json(folder / "dataset_description.json", {"Name": name, "BIDSVersion": "1.10.0"})
    return folder


def simulate_study(folder: Path) -> tuple[Path, Path]:
    """A source and a target site, and a word to say that they are not real."""
    print(
        f"Simulating two sites of {PEOPLE} brains from the template, with atrophy as the class and "
        "contrast, bias and noise as the site.\nThese are simulated data, and the results say "
        "nothing about real scans.",
        flush=True,
    )
    source = simulate_site(folder / "source", PEOPLE, Scanner(), seed=1)
    return source, simulate_site(folder / "target", PEOPLE, Scanner(1.5, 0.15, 0.05), seed=2)


def _smooth_field(shape: tuple[int, ...], knots: int, random: np.random.Generator) -> Array:
    coarse = ndimage.zoom(random.normal(size=(knots,) * 3), 4, order=3)
    return np.asarray(ndimage.zoom(coarse, np.divide(shape, coarse.shape), order=1))


if __name__ == "__main__":
    simulate_study(Path(sys.argv[1]))
