"""Train bundled models with the product itself: python -m benchmarks.bundle NAME..."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path
from typing import Any

import pandas as pd

import bids_app
from bids_app.models.storage import BUNDLED

from .places import (
    coarse_copy,
    dataset,
    linked_dataset,
    participants,
    preprocessed,
    scratch,
    t1w_of,
)

IXI = {"ixi-guys": "4mm", "ixi-hh": "4mm", "ixi-hh-2mm": "2mm"}


def ixi_without_test_heads() -> Path:
    """Hammersmith people have three scans: blurred and loosely masked, sharp and tightly masked,
    and a blurred copy of that. So neither blur nor mask can pass for age."""
    held_out = participants("t1w/ixi-hh-head").index
    tables = {name: participants(f"t1w/{name}").drop(held_out, errors="ignore") for name in IXI}
    files = {
        f"{person}_acq-{IXI[name]}_T1w.nii.gz": t1w_of(name, person)
        for name, table in tables.items()
        for person in table.index
    }
    for person in tables["ixi-hh-2mm"].index:
        files[f"{person}_acq-blurred_T1w.nii.gz"] = coarse_copy("ixi-hh-2mm", person, 4)
    table = pd.concat(tables.values()).groupby(level=0).first()
    return linked_dataset(scratch("ixi-training"), "IXI", files, table)


def build(name: str) -> None:
    method, _, task = name.partition("-")
    options: dict[str, Any]
    if task == "age":
        source = ixi_without_test_heads()
        options = {"label_column": "age_group", "classes": ["younger", "older"]}
        options["derivatives"] = scratch("ixi-training-preprocessed")
        bids_app.participant(
            source, options["derivatives"], preprocess_only=True, derivatives=preprocessed(*IXI)
        )
    else:
        source = dataset("connectome/abide")
        options = {
            "label_column": "diagnosis",
            "classes": ["TD", "ASD"],
            "target_sites": ["NYU", "UM"],
        }
    outcome = bids_app.train(
        source,
        scratch(f"bundle/{name}"),
        method=method,
        config=BUNDLED / name / "recipe.toml",
        overwrite=True,
        work_dir=scratch("work"),
        **options,
    )
    assert outcome.model is not None
    shutil.copytree(outcome.model, BUNDLED / name, dirs_exist_ok=True)


if __name__ == "__main__":
    for each in sys.argv[1:]:
        build(each)
