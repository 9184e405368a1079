import gzip
import itertools

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bids_app.workflows.errors import ScanError
from bids_app.workflows.reader import read_anatomy, read_image

AFFINE = nib.affines.from_matvec(np.diag([4.0, 3, 2]), [-20, -30, 5])
VOXELS = np.pad(np.random.default_rng(0).integers(1, 200, (8, 9, 10)), 3).astype(np.float32)
ORDERS = [
    np.column_stack([axes, signs])
    for axes in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]


def saved(folder, data=VOXELS, affine=AFFINE, name="scan.nii.gz", change=lambda image: None):
    image = nib.Nifti1Image(data, affine)
    change(image)
    image.to_filename(folder / name)
    return folder / name


def stored_as(path, image, order, dtype, unit, kind, endianness="<"):
    turned = image.as_reoriented(order)
    scale = {"mm": 1, "meter": 1e-3, "micron": 1e3}[unit]
    header = kind.header_class(endianness=endianness)
    copy = kind(turned.get_fdata(), np.diag([scale] * 3 + [1]) @ turned.affine, header, dtype=dtype)
    copy.header.set_xyzt_units(unit)
    copy.to_filename(path)
    return path


@given(
    st.sampled_from(ORDERS),
    st.sampled_from(["uint8", "int16", "int32", "float32", "float64"]),
    st.sampled_from(["mm", "meter", "micron"]),
    st.sampled_from([nib.Nifti1Image, nib.Nifti2Image]),
    st.sampled_from("<>"),
    st.sampled_from([".nii", ".nii.gz"]),
)
def test_storage_does_not_change_the_volume(
    tmp_path_factory, order, dtype, unit, kind, endian, ending
):
    path = tmp_path_factory.mktemp("scan") / f"scan{ending}"
    stored_as(path, nib.Nifti1Image(VOXELS, AFFINE), order, dtype, unit, kind, endian)
    volume = read_anatomy(path)[0].reoriented()
    assert volume.data == pytest.approx(VOXELS, abs=0.5)
    assert volume.affine == pytest.approx(AFFINE, abs=1e-3)


def test_a_fourth_axis_of_one_is_dropped(tmp_path):
    assert np.array_equal(read_image(saved(tmp_path, VOXELS[..., None]))[0].data, VOXELS)


def test_the_sform_wins_and_the_repair_is_reported(tmp_path):
    moved = AFFINE @ nib.affines.from_matvec(np.eye(3), [5, 0, 0])
    volume, notes = read_image(
        saved(tmp_path, change=lambda image: image.header.set_qform(moved, 1))
    )
    assert np.array_equal(volume.affine, AFFINE) and "sform was used" in notes[0]


def test_nans_become_zeros_and_are_recorded(tmp_path):
    volume, notes = read_image(saved(tmp_path, np.where(VOXELS == 7, np.nan, VOXELS)))
    assert np.array_equal(volume.data, VOXELS * (VOXELS != 7))
    assert f"{(VOXELS == 7).sum()} voxels" in notes[-1]


@pytest.mark.parametrize("inside_mask", [False, True])
def test_z_scores_are_made_positive_on_a_zero_background(tmp_path, inside_mask):
    scores = (VOXELS - 100) / 57 * ((VOXELS > 0) | (not inside_mask))
    volume, notes = read_anatomy(saved(tmp_path, scores))
    assert not volume.data[VOXELS == 0].any() and volume.data.min() == 0 and "shifted" in notes[-1]
    assert np.corrcoef(volume.data.ravel(), VOXELS.ravel())[0, 1] > 0.99


def without_forms(image):
    image.set_sform(None, 0)
    image.set_qform(None, 0)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"data": np.stack([VOXELS] * 2, -1)}, "14 x 15 x 16 x 2"),
        ({"data": VOXELS[0]}, "15 x 16"),
        ({"data": np.ones_like(VOXELS)}, "same value"),
        ({"data": VOXELS.astype(np.complex64)}, "complex"),
        ({"affine": np.diag([3, 3, 9, 1])}, "9.0 mm thick"),
        ({"affine": np.diag([1e-3] * 3 + [1])}, "field of view"),
        ({"change": without_forms}, "neither its qform nor its sform"),
        ({"change": lambda i: i.header.set_qform(np.diag([-4, 3, 2, 1]), 1)}, "left and right"),
    ],
)
def test_an_ambiguous_image_fails_with_its_cause(tmp_path, options, cause):
    with pytest.raises(ScanError, match=cause):
        read_image(saved(tmp_path, **options))


@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_fails(tmp_path, name, share):
    path = saved(tmp_path, name=name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ScanError, match="truncated or damaged"):
        read_image(path)


def test_a_changed_byte_fails_its_checksum(tmp_path):
    packed = bytearray(
        gzip.compress(saved(tmp_path, name="scan.nii").read_bytes(), compresslevel=0)
    )
    packed[5000] ^= 1
    (tmp_path / "scan.nii.gz").write_bytes(packed)
    with pytest.raises(ScanError, match="damaged"):
        read_image(tmp_path / "scan.nii.gz")


def test_an_unfetched_link_names_datalad(tmp_path):
    (tmp_path / "scan.nii.gz").symlink_to(tmp_path / "annex")
    with pytest.raises(ScanError, match="datalad get"):
        read_image(tmp_path / "scan.nii.gz")
