import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bids_app.workflows.dwi import graph
from bids_app.workflows.dwi.correction import correct_motion, correct_shading
from bids_app.workflows.dwi.gradients import Gradients, read_gradients
from bids_app.workflows.dwi.parcellation import destrieux
from bids_app.workflows.errors import ScanError
from bids_app.workflows.reader import read_image
from bids_app.workflows.volume import Volume
from tests.phantoms import acquisition, bundle_signal, save_series

AFFINE = nib.affines.from_matvec(3 * np.eye(3), [-45, -45, -18])
POINTS = nib.affines.apply_affine(AFFINE, np.indices((31, 31, 13)).T).T
# Two cross at 70 degrees, obliquely to the grid, so a mirrored b-vector would lose both.
ENDS = [([-33, -19, -5], [33, 19, 5]), ([7, -37, 0], [-7, 37, 0])]


def phantom(shells):
    gradients = acquisition(shells)
    inside = (np.hypot(*POINTS[:2]) < 44) & (abs(POINTS[2]) < 14)
    signal = bundle_signal(
        POINTS, inside, [(*ends, 1.0) for ends in ENDS], gradients, np.random.default_rng(0)
    )
    distances = np.linalg.norm(POINTS.T[..., None, :] - np.reshape(ENDS, (4, 3)), axis=-1).T
    nodes = ((distances.argmin(axis=0) + 1) * (distances.min(axis=0) < 7)).astype(np.int16)
    return Volume(signal, AFFINE), gradients, Volume(nodes, AFFINE)


def counted(folder, series, gradients, nodes, monkeypatch):
    folder.mkdir()
    monkeypatch.chdir(folder)
    read = graph.read_series(*map(str, save_series(folder / "scan", series, gradients)))
    fod = graph.estimate_orientations(read.series_file, read.series_mask_file, read.gradients)
    return graph.count_streamlines(
        fod.orientations_file, nodes.save("n.nii"), tuple("abcd"), 3000, 0
    ).counts


@pytest.mark.parametrize("shells", [(2000,), (1000, 2500)])
def test_crossing_bundles_give_their_own_edges(shells, tmp_path, monkeypatch):
    counts = counted(tmp_path / "scan", *phantom(shells), monkeypatch)
    true = counts[[0, 2], [1, 3]]
    assert true.min() > 100 and true.sum() > 0.95 * counts.sum() / 2
    assert np.array_equal(counts, counts.T)


def test_axis_order_does_not_change_the_matrix(tmp_path, monkeypatch):
    series, gradients, nodes = phantom((2000,))
    expected = counted(tmp_path / "ras", series, gradients, nodes, monkeypatch)
    for name, like in (
        ("las", np.diag([-1, 1, 1, 1])),
        ("psr", np.eye(4)[[2, 0, 1, 3]] * [-1, 1, 1, 1]),
    ):
        found = counted(tmp_path / name, series.reoriented(like), gradients, nodes, monkeypatch)
        assert np.array_equal(found, expected)


def test_a_brain_that_is_dark_far_from_the_coil_is_evened_out_and_masked_whole():
    series, gradients, _ = phantom((2000,))
    inside = (np.hypot(*POINTS[:2]) < 40) & (abs(POINTS[2]) < 11)
    shading = np.exp(POINTS[0] / 80)
    corrected, mask = correct_shading(series.with_data(series.data * shading[..., None]), gradients)
    left = np.log(corrected.data.mean(axis=3) / series.data.mean(axis=3))[inside]
    assert mask.data[inside].all() and left.std() < 0.4 * np.log(shading[inside]).std()


def test_b_vectors_follow_fsls_rule(tmp_path):
    vectors = acquisition((1000,)).directions
    np.savetxt(tmp_path / "bvec", vectors.T)
    np.savetxt(tmp_path / "bval", 1000 * vectors.any(axis=1)[None])
    for affine in (np.eye(4), np.diag([-1, 1, 1, 1])):
        read = read_gradients(tmp_path / "bval", tmp_path / "bvec", affine, len(vectors))
        assert read.directions == pytest.approx(vectors * [-1, 1, 1])


def test_a_turned_volume_is_put_back_with_its_b_vector(data):
    stem = data / "dwi/xa30/sub-01/dwi/sub-01_dwi"
    stored = read_image(stem.with_suffix(".nii.gz"), series=True)[0]
    read = read_gradients(stem.with_suffix(".bval"), stem.with_suffix(".bvec"), stored.affine, 21)
    series, gradients = (
        stored.with_data(stored.data[..., :11].copy()),
        Gradients(read.values[:11], read.directions[:11]),
    )
    original = series.with_data(series.data[..., 4].copy())
    turn, centre = Rotation.from_euler("z", 6, degrees=True).as_matrix(), original.centroid()
    series.data[..., 4] = original.resampled(
        original, nib.affines.from_matvec(turn, centre - turn @ centre)
    ).data
    corrected, turned, movement = correct_motion(series, gradients)
    assert movement == pytest.approx(6.3, abs=2)
    assert np.corrcoef(corrected.data[..., 4].ravel(), original.data.ravel())[0, 1] > 0.96
    assert turned.directions[4] == pytest.approx(turn @ gradients.directions[4], abs=0.03)


@pytest.mark.parametrize(
    ("kept", "volumes", "cause"),
    [
        (slice(None), 30, "30 volumes"),
        (slice(1, None), 32, "no b=0"),
        (slice(7), 7, "6 directions"),
    ],
)
def test_bad_gradients_fail_with_their_cause(tmp_path, kept, volumes, cause):
    gradients = acquisition((1000,))
    np.savetxt(tmp_path / "bvec", gradients.directions[kept].T)
    np.savetxt(tmp_path / "bval", gradients.values[None, kept])
    with pytest.raises(ScanError, match=cause):
        read_gradients(tmp_path / "bval", tmp_path / "bvec", np.eye(4), volumes)


def test_destrieux_has_148_regions_and_no_medial_wall(tmp_path):
    labels = np.array([2, 11101, 11142, 11146, 12175], np.int32).reshape(5, 1, 1)
    nib.MGHImage(labels, np.eye(4)).to_filename(tmp_path / "aparc.mgz")
    atlas = destrieux(tmp_path / "aparc.mgz")
    assert len(atlas.names) == 148
    assert [atlas.names[n - 1] if n else None for n in atlas.nodes.data.ravel()] == [
        None,
        "ctx_lh_G_and_S_frontomargin",
        None,
        "ctx_lh_S_central",
        "ctx_rh_S_temporal_transverse",
    ]
