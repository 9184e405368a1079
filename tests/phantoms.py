"""Simulated diffusion scans with straight bundles."""

import numpy as np

from bids_app.simulation import Scanner, simulate_brain
from bids_app.workflows.dwi.gradients import Gradients, rotation_of
from bids_app.workflows.volume import Volume
from tests.datasets import as_text, describe, put

RADIUS_MM = 6
HEAD_BUNDLES = [
    ([-45, -15, 45], [45, -15, 45]), ([-38, 35, 15], [-38, -75, 15]), ([38, 35, 15], [38, -75, 15]),
    ([-52, -20, -12], [-20, 0, 58]), ([52, -20, -12], [20, 0, 58]), ([-25, 52, 8], [25, 52, 8]),
]  # fmt: skip


def acquisition(shells, count=32):
    """One b=0, then a spiral of directions for each shell."""
    total = count * len(shells)
    height, angle = (np.arange(total) + 0.5) / total, 2.39996 * np.arange(total)
    spiral = np.column_stack(
        [np.sqrt(1 - height**2) * f(angle) for f in (np.cos, np.sin)] + [height]
    )
    return Gradients(np.append(0, np.tile(shells, count)), np.vstack([np.zeros(3), spiral]))


def bundle_signal(points, inside, bundles, gradients, random, b0=1.0):
    """Each bundle is (start, end, density); the rest of `inside` diffuses alike in every way."""
    signal, total = np.zeros((*inside.shape, len(gradients.values))), np.zeros(inside.shape)
    for start, end, density in bundles:
        axis = np.subtract(end, start) / (length := np.linalg.norm(np.subtract(end, start)))
        offset = np.moveaxis(points, 0, -1) - start
        along = (offset @ axis).clip(0, length)
        member = density * (np.linalg.norm(offset - along[..., None] * axis, axis=-1) < RADIUS_MM)
        diffusivity = 3e-4 + 1.4e-3 * (gradients.directions @ axis) ** 2
        signal += member[..., None] * np.exp(-gradients.values * diffusivity)
        total += member
    signal += (1 - total).clip(0)[..., None] * np.exp(-gradients.values * 9e-4)
    signal *= (b0 * inside / total.clip(1))[..., None]
    return (1000 * np.hypot(signal + random.normal(0, 0.01, signal.shape), 0.01)).astype(np.float32)


def save_series(stem, series, gradients):
    """With its b-vectors as BIDS wants them for this axis order."""
    vectors = gradients.directions @ rotation_of(series.affine)
    vectors[:, 0] *= -1 if np.linalg.det(series.affine) > 0 else 1
    bval, bvec = (stem.with_name(f"{stem.name}.{ending}") for ending in ("bval", "bvec"))
    stem.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(bval, gradients.values[None], "%d")
    np.savetxt(bvec, vectors.T, "%.6f")
    return series.save(stem.with_name(f"{stem.name}.nii.gz")), bval, bvec


def diffusion_site(folder, people, seed):
    """T1w and diffusion scans. In the class `weak`, one bundle has a tenth of its fibres."""
    rows, gradients = [("participant_id", "group")], acquisition((1500,), count=20)
    for number in range(people):
        person, random = f"sub-{number:02d}", np.random.default_rng([seed, number])
        brain = simulate_brain(False, Scanner(), random)
        brain.save(put(folder, f"{person}/anat/{person}_T1w.nii.gz"))
        coarse = brain.isotropic(4.0, margin_mm=8)
        points = (
            np.indices(coarse.data.shape).T @ coarse.affine[:3, :3].T + coarse.affine[:3, 3]
        ).T
        densities = [0.1 if number % 2 else 1.0, *[1.0] * 5]
        bundles = [(*ends, density) for ends, density in zip(HEAD_BUNDLES, densities, strict=True)]
        signal = bundle_signal(
            points, coarse.data > 150, bundles, gradients, random, 1.5 - coarse.data / 1400
        )
        save_series(folder / f"{person}/dwi/{person}_dwi", Volume(signal, coarse.affine), gradients)
        rows.append((person, "weak" if number % 2 else "whole"))
    put(folder, "participants.tsv", as_text(rows))
    return describe(folder, "Simulated diffusion")
