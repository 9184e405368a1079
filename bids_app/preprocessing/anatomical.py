"""Running the T1w graph for one scan, and publishing what it made."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..outputs.files import copy_file, write_json
from ..outputs.names import ScanFiles, sidecar
from ..reports.mosaic import draw_mosaic
from ..workflows.template import template
from ..workflows.volume import Volume
from .record import Record


def check_anatomy(made: dict[str, Any], files: ScanFiles, record: Record) -> Record:
    """Draw the overlays, which also explain a failure, and add the verdict to the record."""
    head, mask = Volume.load(made["head_file"]), Volume.load(made["mask_file"]).reoriented()
    draw_mosaic(files.figure("mask"), head, mask.data > 0, outlines=(mask.data,))
    brain = template().data > 0
    outlines = (brain, template("wm").data > 0.5)
    draw_mosaic(files.figure("registration"), Volume.load(made["image_file"]), brain, outlines)
    alignment = made["alignment"]
    masking = "own-mask" if made["came_stripped"] else "deepbet"
    return replace(
        record,
        reason=alignment.problem(),
        notes=[*record.notes, *made["notes"]],
        quality={
            "affine_score": round(alignment.affine, 4),
            "warped_score": alignment.warped and round(alignment.warped, 4),
            "coverage": round(alignment.coverage, 4),
            "stretch": round(alignment.stretch, 4),
            "tilt": round(alignment.tilt, 1),
            "brain_ml": round(made["brain_ml"], 1),
            "slice_mm": max(made["voxel_mm"]),
        },
        steps=[*(record.steps or [masking, "n4"]), record.settings["registration"]],
    )


def publish_anatomy(made: dict[str, Any], files: ScanFiles) -> None:
    outputs: dict[Path, tuple[str, dict[str, Any]]] = {
        files.mask: ("mask_file", {"Type": "Brain"}),
        files.image: ("image_file", {"SkullStripped": True}),
        files.affine_image: (
            "affine_file",
            {"SkullStripped": True, "Resolution": "2 mm", "Description": "Aligned, not warped."},
        ),
        files.transform: (
            "transform_file",
            {"Description": "ITK composite that resamples the T1w image into the template."},
        ),
    }
    for path, (port, metadata) in outputs.items():
        copy_file(made[port], path)
        write_json(sidecar(path), metadata)
