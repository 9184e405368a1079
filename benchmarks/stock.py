"""The stock recipe, each library as its docs show: python -m benchmarks.stock T1W FOLDER"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import ants

from bids_app.workflows.template import template


def default_syn(brain: Any, folder: Path) -> Any:
    folder.mkdir(parents=True, exist_ok=True)
    fixed = ants.image_read(template().save(folder / "template.nii"))
    return ants.registration(fixed, brain, "SyN", outprefix=f"{folder}/")


def preprocess(t1w: str, folder: Path) -> None:
    from deepbet import run_bet

    folder.mkdir(parents=True, exist_ok=True)
    run_bet([t1w], mask_paths=[f"{folder}/mask.nii.gz"], no_gpu=True)
    corrected = ants.n4_bias_field_correction(ants.image_read(t1w))
    brain = corrected.new_image_like(
        corrected.numpy() * ants.image_read(f"{folder}/mask.nii.gz").numpy()
    )
    ants.image_write(default_syn(brain, folder)["warpedmovout"], f"{folder}/standard.nii.gz")


if __name__ == "__main__":
    preprocess(sys.argv[1], Path(sys.argv[2]))
