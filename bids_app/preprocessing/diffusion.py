"""Building one scan's diffusion graph, and publishing the connectome that it made."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..outputs.files import write_json
from ..outputs.maps import write_matrix
from ..outputs.names import ScanFiles, sidecar
from ..reports.mosaic import draw_matrix, draw_mosaic, draw_streamlines
from ..workflows.dwi.graph import add_diffusion
from ..workflows.engine import ScanGraph
from ..workflows.errors import ScanError
from ..workflows.volume import Volume
from .record import Record
from .task import Task

NO_DISTORTION_CORRECTION = (
    "No correction for susceptibility or eddy-current distortion was applied. For data that need "
    "it, run QSIPrep and give its output to --derivatives."
)


def diffusion_graph(task: Task) -> ScanGraph:
    borrowed = task.borrowed
    if borrowed.dwi:
        tables = [sidecar(borrowed.dwi).with_suffix(ending) for ending in (".bval", ".bvec")]
    else:
        tables = [_companion(task, ending, f"{ending} file") for ending in (".bval", ".bvec")]
    t1w = borrowed.image or _companion(task, "_T1w.nii", "T1w scan to place its regions on")
    return add_diffusion(
        task.anatomy_graph(t1w),
        corrected=bool(borrowed.dwi),
        dwi=str(borrowed.dwi or task.scan.path),
        bval=str(tables[0]),
        bvec=str(tables[1]),
        atlas=task.atlas and str(task.atlas),
        parcellation=borrowed.parcellation and str(borrowed.parcellation),
        streamlines=int(task.settings["streamlines"]),
        seed=int(task.settings["seed"]),
    )


def publish_connectome(made: dict[str, Any], task: Task, record: Record) -> Record:
    borrowed, path = task.borrowed, task.files.connectome(made["atlas_name"])
    write_matrix(path, made["counts"], "%d")
    streamlines = int(task.settings["streamlines"])
    write_json(
        sidecar(path),
        {
            "RelationshipMeasure": "Streamline count",
            "Nodes": made["node_names"],
            "StreamlinesTracked": streamlines,
            "Sources": [task.scan.name],
        },
    )
    _draw(made, task.files)
    steps = [
        "reused-dwi" if borrowed.dwi else "denoise",
        "csd",
        *["multi-shell"] * bool(made["gradients"].shells.max() > 1),
        "tracking",
        "destrieux" if borrowed.parcellation else "template-atlas",
    ]
    quality = {
        "motion_mm": None if borrowed.dwi else round(made["motion_mm"], 2),
        "dwi_alignment": round(made["overlap"], 3),
        "streamlines": int(made["counts"].sum() // 2),
    }
    return replace(
        record,
        atlas=made["atlas_name"],
        steps=[*record.steps, *steps],
        quality=record.quality | quality,
        notes=[
            *record.notes,
            *made["series_notes"],
            *[NO_DISTORTION_CORRECTION] * (not borrowed.dwi),
        ],
    )


def _companion(task: Task, ending: str, what: str) -> Path:
    for path in task.scan.companions:
        if path.name.removesuffix(".gz").endswith(ending):
            return path
    raise ScanError(f"it has no {what}; add one to the dataset")


def _draw(made: dict[str, Any], files: ScanFiles) -> None:
    fa, b0 = Volume.load(made["fa_file"]), Volume.load(made["b0_file"])
    brain = Volume.load(made["brain_file"]).resampled(fa, made["to_t1w"], order=0).data > 0
    draw_mosaic(files.figure("fa"), fa, brain, outlines=(brain,))
    nodes = Volume.load(made["nodes_file"]).resampled(b0, order=0).data > 0
    draw_mosaic(files.figure("parcels"), b0, brain, outlines=(nodes,))
    draw_streamlines(files.figure("streamlines"), made["sample"])
    counts = np.log1p(made["counts"])
    draw_matrix(files.figure("counts", "png"), counts / counts.max(), "inferno")
