import ants
import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from bids_app.workflows.alignment import Alignment
from bids_app.workflows.atlas import load_atlas
from bids_app.workflows.bias_field import log_bias_field
from bids_app.workflows.brain_mask import brain_mask, is_skull_stripped
from bids_app.workflows.reader import read_anatomy
from bids_app.workflows.regional import regional_measures
from bids_app.workflows.template import coarse_template, template
from bids_app.workflows.transform import Transform, apply_transform
from bids_app.workflows.volume import Volume


def real(data, name, person):
    return read_anatomy(data / f"t1w/{name}/{person}/anat/{person}_T1w.nii.gz")[0].reoriented()


def test_the_template_is_on_the_grid_of_aal3():
    atlas = load_atlas(None)
    assert template().data.shape == (181, 217, 181) and len(atlas.names) == 166
    left = atlas.nodes.with_data(atlas.nodes.data == 1 + atlas.names.index("Hippocampus_L"))
    assert left.centroid() == pytest.approx([-26, -21, -11], abs=2)


def test_n4_finds_the_field_that_ants_does():
    brain = coarse_template(4.0)
    brain = brain.with_data(brain.data * (brain.data > 0.2))
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, size) for size in brain.data.shape), indexing="ij")
    brain = brain.with_data((brain.data * np.exp(0.3 * x - 0.3 * y * z)).astype(np.float32))
    image, inside = ants.from_numpy(brain.data, spacing=[4, 4, 4]), brain.data > 0
    mask = image.new_image_like(inside.astype(np.float32))
    theirs = ants.n4_bias_field_correction(image, mask, shrink_factor=1, return_bias_field=True)
    ours, expected = (
        log_bias_field(brain, 4.0 * (np.array(inside.shape) - 1))[inside],
        np.log(theirs.numpy())[inside],
    )
    assert (ours - expected).std() < 0.1 * expected.std()


@pytest.mark.parametrize("person", ["sub-IXI012", "sub-IXI013"])
def test_the_mask_matches_independent_labels(data, person):
    head = real(data, "ixi-hh-head", person)
    labels = Volume.load(
        next((data / "t1w/ixi-hh-head/derivatives/dlmuse" / person).rglob("*.nii.gz"))
    )
    ours, theirs = brain_mask(head, is_skull_stripped(head)).data, labels.reoriented().data > 0
    assert 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()) > 0.95


def test_stripped_scans_are_recognised(data):
    cases = {
        ("ixi-guys", "sub-IXI002"): True,
        ("depression", "sub-01"): True,
        ("scanners", "sub-offset"): False,
    }
    assert {case: is_skull_stripped(real(data, *case)) for case in cases} == cases


@pytest.fixture
def transform():
    grid, random = coarse_template(4.0), np.random.default_rng(0)
    warp = ndimage.gaussian_filter(random.normal(size=(*grid.data.shape, 3)), (4, 4, 4, 0))
    matrix = nib.affines.from_matvec(
        np.diag([1.1, 1, 0.9]) + random.normal(0, 0.03, (3, 3)), [3, -4, 5]
    )
    return Transform(matrix, grid.with_data(2 * warp / warp.std()))


def test_ants_reads_the_written_transform_as_we_mean_it(transform, tmp_path):
    grid, file = coarse_template(4.0), transform.save(tmp_path / "xfm.h5")
    image = ants.image_read(grid.save(tmp_path / "grid.nii"))
    theirs = ants.apply_transforms(image, image, [file]).numpy()
    assert apply_transform(grid, file, grid).data == pytest.approx(theirs, abs=1e-3)
    points = nib.affines.apply_affine(grid.affine, np.indices(grid.data.shape).T).T
    moved = points + np.moveaxis(transform.warp.data * [-1, -1, 1], -1, 0)
    on_scan = nib.affines.apply_affine(transform.matrix, moved.T).T
    assert grid.at(on_scan) == pytest.approx(theirs, abs=0.02)
    error = np.linalg.norm(Transform.load(file).to_template(on_scan) - points, axis=0)
    assert error[grid.data > 0].max() < 0.5


def test_regional_volumes_are_in_the_scans_own_millilitres():
    atlas = load_atlas(None)
    measures = regional_measures(template(), Transform(np.diag([1.2, 1, 1, 1])), atlas)
    assert measures["1_ml"] == pytest.approx(1.2 * (atlas.nodes.data == 1).sum() / 1000, rel=0.03)


@pytest.mark.parametrize(
    ("scores", "cause"),
    [
        ((0.1, 0.8, 1, 1.1, 5), "after affine"),
        ((float("nan"), 0.8, 1, 1.1, 5), "after affine"),
        ((0.5, 0.5, 1, 1.1, 5), "after non-linear"),
        ((0.4, 0.8, 0.92, 1.2, 5), "whole brain"),
        ((0.3, 0.8, 0.97, 1.7, 5), "whole brain"),
        ((0.5, 0.9, 1, 1.1, 90), "axes are wrong"),
    ],
)
def test_each_measure_can_fail_a_scan(scores, cause):
    assert cause in Alignment(*scores).problem()
