"""One scan through one model: its probabilities, its maps, and the reasons to doubt them."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from .inputs.tables import TableError
from .models.cohort import Cohort
from .models.description import UNKNOWN, Description
from .models.model import Model
from .models.normalisation import normalise
from .models.storage import ModelFolder
from .models.weights import load_model
from .outputs.maps import write_maps
from .outputs.results import Result
from .preprocessing.schedule import Placed
from .reports.mosaic import draw_matrix
from .scan_values import read_values
from .workflows.volume import Volume

MATRIX_LIMITS = (-2.5, 2.5)


def predict_scan(
    placed: Placed,
    folder: ModelFolder,
    result: Result,
    atlas: Path | None,
    open_set: bool,
    device: str,
) -> Result:
    """Alone in its batch, so that the numbers cannot depend on which other scans there are."""
    model, description = _loaded(folder, device), folder.description
    spec, files = description.input, placed.files
    try:
        values, notes = read_values(placed, spec, description.settings.grid)
    except TableError as error:
        for stale in files.owned():
            if f"_desc-{result.stage}" in stale.name:
                stale.unlink()
        return replace(result, status="failed", reason=error.cause)
    inputs = normalise(values, spec, description.settings.grid)[None]
    predictions = model.predict(Cohort.of(inputs))
    probabilities = predictions.probabilities[0]
    if not np.isfinite(probabilities).all():
        return replace(
            result, status="failed", reason="its values are far outside the model's range"
        )
    maps = {name: each[0] for name, each in model.maps(torch.from_numpy(inputs)).items()}
    anatomy = Volume.load(files.image) if spec.kind == "t1w" else None
    if spec.kind == "connectome":
        draw_matrix(files.figure("matrix", "png"), inputs[0], "RdBu_r", MATRIX_LIMITS)
    unknown = open_set and predictions.unknown[0]
    return replace(
        result,
        prediction=UNKNOWN if unknown else description.classes[probabilities.argmax()],
        probabilities=dict(zip(description.classes, probabilities.tolist(), strict=True)),
        novelty=round(float(predictions.novelty[0]), 4),
        notes=[*notes, *_unlike_training(placed, description)],
        leading=write_maps(files, result.stage, maps, description, atlas, anatomy),
    )


def _unlike_training(placed: Placed, description: Description) -> list[str]:
    record, trained_with = placed.record, description.input.registration
    if record and trained_with and record.settings["registration"] != trained_with:
        return [
            f"The model was trained on {trained_with} registration, and this scan had "
            f"{record.settings['registration']}."
        ]
    return []


@lru_cache(maxsize=2)
def _loaded(folder: ModelFolder, device: str) -> Model:
    return load_model(folder, device)
