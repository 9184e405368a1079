"""Mask, registration and bias removal beside stock tools: python -m benchmarks.preprocessing"""

from __future__ import annotations

import os
from itertools import combinations

os.environ.update(ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS="1", ANTS_RANDOM_SEED="1")

import ants
import nibabel as nib
import numpy as np

from bids_app.workflows.bias_field import log_bias_field
from bids_app.workflows.reader import read_anatomy
from bids_app.workflows.template import template
from bids_app.workflows.volume import Array, Volume

from .places import dataset, participants, preprocessed, print_table, scratch, t1w_of
from .stock import default_syn

FEWEST_VOXELS = 100


def dice(first: Array, second: Array) -> float:
    return float(2 * (first & second).sum() / (first.sum() + second.sum()))


def mask_dice() -> tuple[str, float, float]:
    from deepbet.bet import BrainExtraction

    (out,), stock, scores = preprocessed("ixi-hh-head"), BrainExtraction(no_gpu=True), []
    for person in participants("t1w/ixi-hh-head").index:
        labels = next(
            dataset(f"t1w/ixi-hh-head/derivatives/dlmuse/{person}").rglob("*_dseg.nii.gz")
        )
        ours = Volume.load(next((out / person).rglob("*_mask.nii.gz"))).data
        theirs = np.asarray(stock.run(str(t1w_of("ixi-hh-head", person)))[1].dataobj)
        scores.append([dice(mask > 0, Volume.load(labels).data > 0) for mask in (ours, theirs)])
    print(f"Lowest mask Dice of ours: {np.min(scores, axis=0)[0]:.3f}")
    return "Mask Dice", *np.mean(scores, axis=0).tolist()


def pairwise_label_dice(warped: list[Array]) -> float:
    scores = []
    for first, second in combinations(warped, 2):
        a, b, both = (
            np.bincount(v.ravel(), minlength=256)[1:]
            for v in (first, second, first[first == second])
        )
        large = (a >= FEWEST_VOXELS) & (b >= FEWEST_VOXELS)
        scores.append((2 * both[large] / (a + b)[large]).mean())
    return float(np.mean(scores))


def label_dice() -> tuple[str, float, float]:
    """ANTs applies both sets of transforms, so ours are checked as the files that users get."""
    (out,) = preprocessed("oasis-labelled")
    fixed = ants.image_read(template().save(scratch("template.nii")))
    ours, theirs = [], []
    for person in participants("t1w/oasis-labelled").index:
        folder = scratch(f"stock-syn/{person}")
        stock = [folder / "1Warp.nii.gz", folder / "0GenericAffine.mat"]
        if not all(path.exists() for path in stock):
            default_syn(ants.image_read(str(t1w_of("oasis-labelled", person))), folder)
        labels = next(
            dataset(f"t1w/oasis-labelled/derivatives/labels/{person}").rglob("*_dseg.nii.gz")
        )
        for warped, files in ((ours, (out / person).rglob("*_xfm.h5")), (theirs, stock)):
            moved = ants.apply_transforms(
                fixed, ants.image_read(str(labels)), list(map(str, files)), "nearestNeighbor"
            )
            warped.append(moved.numpy().astype(np.uint8))
    return "Label Dice", pairwise_label_dice(ours), pairwise_label_dice(theirs)


def planted_field(brain: Volume) -> Array:
    """A log field of about 12% SD: a slope, a saddle and a bright spot."""
    points = nib.affines.apply_affine(brain.affine, np.indices(brain.data.shape).T)
    x, y, z = ((points - brain.centroid()) / 80).T
    return np.asarray(
        0.2 * x - 0.15 * y * z + 0.25 * np.exp(-((x - 0.3) ** 2 + y**2 + (z - 0.4) ** 2))
    )


def stock_log_field(brain: Volume) -> Array:
    image = ants.from_numpy(brain.data, spacing=brain.spacing.tolist())
    mask = image.new_image_like((brain.data > 0).astype(np.float32))
    return np.log(ants.n4_bias_field_correction(image, mask, return_bias_field=True).numpy())


def bias_residuals() -> list[tuple[str, float, float]]:
    residuals = []
    for name, count in (("oasis-labelled", 2), ("ixi-hh-2mm", 4)):
        for person in participants(f"t1w/{name}").index[-count:]:
            brain = read_anatomy(t1w_of(name, person))[0]
            field, inside = planted_field(brain), brain.data > 0
            biased = brain.with_data((brain.data * np.exp(field)).astype(np.float32))
            left = [(n4(biased) - field, n4(brain)) for n4 in (log_bias_field, stock_log_field)]
            residuals.append([[(a - b)[inside].std(), a[inside].std()] for a, b in left])
    corrected, original = np.mean(residuals, axis=0).T.tolist()
    return [
        ("Bias left, against the corrected original", *corrected),
        ("Bias left, against the original", *original),
    ]


if __name__ == "__main__":
    print_table(("Measure", "CrossDx", "Stock"), [label_dice(), mask_dice(), *bias_residuals()])
