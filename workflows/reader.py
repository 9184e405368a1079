"""The one reader of users' images: the same anatomy gives the same volume however it is stored."""

from __future__ import annotations

import gzip
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from .errors import ScanError
from .volume import Array, Volume

MAX_VOXELS = 200_000_000
MAX_SERIES_VALUES = 1_000_000_000
MAX_SLICE_MM = 6.0
THICK_SLICE_MM = 2.5
FIELD_OF_VIEW_MM = (20, 1000)
MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}


@dataclass(frozen=True)
class Header:
    """What a header says once checked. `notes` are the repairs and doubts to tell the user."""

    image: nib.Nifti1Image
    affine: Array
    notes: tuple[str, ...]


def read_header(path: Path, series: bool = False) -> Header:
    """Check everything that can be checked without reading a voxel. `series` expects 4D."""
    if path.is_symlink() and not path.exists():
        raise ScanError(
            "it is a link to a file that is not here; in a DataLad dataset, run `datalad get`"
        )
    with _decoding():
        image = nib.load(path)
    if not isinstance(image, nib.Nifti1Image):
        raise ScanError("it is not a NIfTI image; convert it with dcm2niix")
    _check_shape(image.shape, series)
    if image.get_data_dtype().kind not in "iuf":
        raise ScanError("it holds complex or colour values; export the magnitude image")
    with _decoding():
        affine, notes = _placement(image.header)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    extent = spacing * image.shape[:3]
    if extent.min() < FIELD_OF_VIEW_MM[0] or extent.max() > FIELD_OF_VIEW_MM[1]:
        raise ScanError(
            f"its header gives a field of view of {_times(extent)} mm, which is not a head; "
            "check the voxel size and its unit"
        )
    if spacing.max() > MAX_SLICE_MM:
        raise ScanError(
            f"its slices are {spacing.max():.1f} mm thick, and the limit is {MAX_SLICE_MM:g} mm; "
            "use a 3D acquisition"
        )
    if spacing.max() > THICK_SLICE_MM and not series:
        notes.append(f"Thick slices ({spacing.max():.1f} mm) blur the anatomy.")
    return Header(image, affine, tuple(notes))


def read_image(path: Path, series: bool = False) -> tuple[Volume, tuple[str, ...]]:
    """Finite float32 voxels in the file's own axis order, and the notes on them."""
    header = read_header(path, series)
    with _decoding(), nib.openers.ImageOpener(str(path)) as stream:
        image = type(header.image).from_stream(stream.fobj)
        data = np.require(image.get_fdata(dtype=np.float32), requirements="W")
        # gzip checks its sum only at the end of the stream, which the voxels stop just short of.
        stream.read(1 << 20)
    data = data.reshape(data.shape[: 4 if series else 3])
    notes = header.notes
    if missing := int(data.size - np.isfinite(data).sum()):
        np.nan_to_num(data, copy=False, nan=0, posinf=0, neginf=0)
        notes += (f"{missing} voxels that were not numbers were set to zero.",)
    if data.min() == data.max():
        raise ScanError("every voxel has the same value; convert the scan again")
    return Volume(data, header.affine), notes


def read_anatomy(path: Path) -> tuple[Volume, tuple[str, ...]]:
    """An anatomical image whose background is zero and whose tissue is positive."""
    volume, notes = read_image(path)
    sample = volume.reoriented().strided(3).data
    floor, ceiling = np.percentile(sample, [0.5, 99.5])
    if floor == ceiling:
        raise ScanError("it is almost empty; convert the scan again")
    data = volume.data
    if abs(floor) > 0.02 * (ceiling - floor):
        # Z-scoring inside a mask leaves the background at zero, amid the tissue's values.
        keeps_zero = (sample == 0).mean() > 0.1
        data = np.where((data == 0) & keeps_zero, 0, data - np.float32(floor))
        notes += (f"Intensities started at {floor:.3g} and were shifted to start at zero.",)
    return volume.with_data(np.maximum(data, 0)), notes


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise ScanError("it may not be read; check its permissions") from error
    except (
        ImageFileError, HeaderDataError, gzip.BadGzipFile, zlib.error, EOFError, OSError, ValueError
    ) as error:  # fmt: skip
        cause = str(error).splitlines()[0]
        raise ScanError(
            f"it is truncated or damaged ({cause}); copy or convert it again"
        ) from error


def _check_shape(shape: tuple[int, ...], series: bool) -> None:
    voxels = math.prod(int(size) for size in shape[:3])
    volumes = math.prod(int(size) for size in shape[3:])
    if voxels > MAX_VOXELS or voxels * volumes > MAX_SERIES_VALUES:
        raise ScanError(
            f"its header claims a shape of {_times(shape)}, past the limit of {MAX_VOXELS:,} "
            f"voxels a volume and {MAX_SERIES_VALUES:,} a series; crop or downsample it"
        )
    if len(shape) < 3 or min(shape[:3]) < 2 or (volumes > 1) != series:
        wanted = "a series of volumes" if series else "one 3D volume; keep the one to use"
        raise ScanError(f"its shape is {_times(shape)}, not {wanted}")


def _placement(header: nib.Nifti1Header) -> tuple[Array, list[str]]:
    """The sform where it is set, otherwise the qform, in millimetres."""
    forms = [header.get_sform(coded=True)[0], header.get_qform(coded=True)[0]]
    scale = np.diag([*[MM_PER_UNIT.get(header.get_xyzt_units()[0], 1.0)] * 3, 1])
    affines = [scale @ form for form in forms if form is not None]
    if not affines:
        raise ScanError(
            "neither its qform nor its sform is set, so left and right are unknown; "
            "convert it again with dcm2niix"
        )
    chosen, other = affines[0], affines[-1]
    if not np.isfinite(chosen).all() or np.linalg.matrix_rank(chosen[:3, :3]) < 3:
        raise ScanError("its header's orientation is not a valid matrix; convert it again")
    if np.linalg.det(chosen) * np.linalg.det(other) < 0:
        raise ScanError(
            "its qform and sform disagree on left and right; copy the right one over the other"
        )
    agree = np.allclose(chosen, other, atol=0.01)
    return chosen, [] if agree else ["The qform and sform differ; the sform was used."]


def _times(sizes: Array | tuple[int, ...]) -> str:
    return " x ".join(f"{size:.6g}" for size in np.round(sizes, 1))
