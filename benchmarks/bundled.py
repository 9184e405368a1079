"""The bundled models on data that they never saw: python -m benchmarks.bundled [NAME...]"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bids_app
from bids_app.models.metrics import headline
from bids_app.models.storage import bundled_names

from .places import (
    coarse_copy,
    dataset,
    linked_dataset,
    participants,
    preprocessed,
    print_table,
    scratch,
    t1w_of,
)

SHARP_HEADS = ("sub-conformed", "sub-offset", "sub-philips", "sub-submm")


def predicted(model: str, source: Path, name: str, **options: Any) -> pd.DataFrame:
    outcome = bids_app.participant(
        source, scratch(f"external/{model}/{name}"), model=model, **options
    )
    return pd.DataFrame(outcome.predictions).query("status == 'done'").set_index("participant_id")


def scored(rows: pd.DataFrame, truth: pd.Series, classes: list[str]) -> str:
    labels = truth[rows.index].map(classes.index).to_numpy()
    auc, accuracy = headline(labels, rows[[f"p_{name}" for name in classes]].to_numpy())
    return f"AUC {auc:.3f}, balanced accuracy {accuracy:.3f}, of {len(rows)}"


def coarse_copies() -> Path:
    """Each head of about 1 mm, as it is and at 2 and 4 mm."""
    files = {}
    for person in SHARP_HEADS:
        files[f"{person}_acq-1mm_T1w.nii.gz"] = t1w_of("scanners", person)
        for size in (2, 4):
            files[f"{person}_acq-{size}mm_T1w.nii.gz"] = coarse_copy("scanners", person, size)
    return linked_dataset(scratch("coarse-heads"), "Coarse copies", files)


def age_model(model: str) -> list[tuple[str, str, str]]:
    earlier = {"derivatives": preprocessed("ixi-hh-head", "depression")}
    heads = predicted(model, dataset("t1w/ixi-hh-head"), "heads", **earlier)
    young = participants("t1w/depression").query("age < 45").index
    called = predicted(model, dataset("t1w/depression"), "depression", **earlier).prediction[young]
    copies = coarse_copies()
    bids_app.participant(copies, scratch("coarse-preprocessed"), preprocess_only=True)
    rows = predicted(model, copies, "coarse", derivatives=scratch("coarse-preprocessed"))
    gaps = rows.p_older.groupby(level=0).agg(np.ptp)
    truth = participants("t1w/ixi-hh-head").age_group
    return [
        (model, "held-out IXI heads", scored(heads, truth, ["younger", "older"])),
        (
            model,
            "under-45s of ds002748",
            f"{(called == 'younger').mean():.0%} of {len(called)} called younger",
        ),
        (
            model,
            "a head at 1, 2 and 4 mm",
            f"p differs by {', '.join(f'{gap:.2f}' for gap in gaps)}",
        ),
    ]


def autism_model(model: str) -> list[tuple[str, str, str]]:
    truth, source = participants("connectome/abide").diagnosis, dataset("connectome/abide")
    return [
        (
            model,
            f"ABIDE {site}",
            scored(predicted(model, source, site, target_sites=site), truth, ["TD", "ASD"]),
        )
        for site in ("NYU", "UM")
    ]


if __name__ == "__main__":
    names = sys.argv[1:] or bundled_names()
    rows = [row for name in names for row in (age_model if "age" in name else autism_model)(name)]
    print_table(("Model", "Data", "Result"), rows)
