"""One scan's values in the form that a model asks for. Training and prediction both read here."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .inputs.connectomes import Connectome, conform, read_connectome
from .inputs.features import conform_values
from .inputs.scan import Scan
from .models.description import InputSpec
from .models.grid import Array, shrink
from .models.settings import GridSettings
from .outputs.files import read_json
from .outputs.names import ScanFiles, sidecar
from .preprocessing.schedule import Placed
from .workflows.volume import Volume


def read_values(placed: Placed, spec: InputSpec, grid: GridSettings) -> tuple[Array, list[str]]:
    """The values and notes on them. Raises TableError where they do not fit `spec`."""
    if spec.kind == "t1w":
        return read_volume(placed.files, grid), []
    if spec.kind == "connectome":
        return conform(*matrix_of(placed), spec)
    return conform_values(placed.scan, spec)


def read_volume(files: ScanFiles, grid: GridSettings) -> Array:
    """(images, R, A, S)."""
    paths = {"warped": files.image, "affine": files.affine_image}
    return np.stack([shrink(Volume.load(paths[name]).data, grid) for name in grid.images])


def matrix_of(placed: Placed) -> tuple[Scan, Connectome]:
    """A connectome, and the scan that names it: for diffusion, the matrix built from it."""
    scan, record = placed.scan, placed.record
    if record is None or record.atlas is None:
        return scan, read_connectome(scan.path, scan.atlas, scan.measure)
    path = placed.files.connectome(record.atlas)
    built = replace(read_connectome(path), names=tuple(read_json(sidecar(path))["Nodes"]))
    return replace(scan, atlas=record.atlas, measure="count"), built
