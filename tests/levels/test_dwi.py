import nibabel as nib
import numpy as np

import bids_app
from bids_app.outputs.files import read_json
from bids_app.workflows.template import template
from bids_app.workflows.volume import Volume
from tests.datasets import put
from tests.phantoms import diffusion_site


def test_a_weakened_bundle_goes_from_diffusion_scans_to_right_predictions(tmp_path):
    i, j, k = np.indices(template().data.shape)
    octants = (template().data > 0) * (1 + (i > 90) + 2 * (j > 96) + 4 * (k > 102))
    atlas = template().with_data(octants.astype(np.int16)).save(tmp_path / "Octants.nii.gz")
    options = {
        "input": "dwi",
        "atlas": atlas,
        "config": put(tmp_path, "few.toml", "[dwi]\nstreamlines = 5000\n"),
    }
    source, target = (
        diffusion_site(tmp_path / "source", 4, seed=1),
        diffusion_site(tmp_path / "target", 2, seed=2),
    )
    trained = bids_app.train(
        source, tmp_path / "trained", label_column="group", nprocs=1, **options
    )
    outcome = bids_app.participant(target, tmp_path / "out", model=trained.model, **options)
    assert [row["prediction"] for row in outcome.predictions] == ["whole", "weak"]
    matrix = tmp_path / "out/sub-00/dwi/sub-00_atlas-Octants_meas-count_relmat.dense.tsv"
    assert np.loadtxt(matrix).shape == (8, 8)
    assert "No correction for susceptibility" in (tmp_path / "out/sub-00.html").read_text()


def test_qsiprep_and_freesurfer_are_reused_and_incomplete_scans_fail(tmp_path):
    site, other, out = (
        diffusion_site(tmp_path / "in", 3, seed=3),
        tmp_path / "other",
        tmp_path / "out",
    )
    for path in (site / "sub-00/dwi").iterdir():
        put(other, "sub-00/dwi/" + path.name.replace("_dwi", "_space-ACPC_desc-preproc_dwi"), path)
    brain = Volume.load(site / "sub-00/anat/sub-00_T1w.nii.gz")
    x = (np.indices(brain.data.shape).T @ brain.affine[:3, :3].T + brain.affine[:3, 3]).T[0]
    labels = ((brain.data > 0) * np.select([x < -40, x > 40], [11146, 12146])).astype(np.int32)
    nib.MGHImage(labels, brain.affine).to_filename(put(other, "sub-00/mri/aparc.a2009s+aseg.mgz"))
    (site / "sub-01/dwi/sub-01_dwi.bvec").unlink()
    (site / "sub-02/anat/sub-02_T1w.nii.gz").unlink()
    config = put(tmp_path, "few.toml", "[dwi]\nstreamlines = 3000\n")
    outcome = bids_app.participant(
        site, out, input="dwi", preprocess_only=True, derivatives=other, config=config
    )
    assert [cause[:18] for cause in outcome.failures.values()] == [
        "it has no .bvec fi",
        "it has no T1w scan",
    ]
    steps = read_json(out / "sub-00/dwi/sub-00_desc-preproc_qc.json")["steps"]
    assert "reused-dwi" in steps and "denoise" not in steps
    counts = np.loadtxt(out / "sub-00/dwi/sub-00_atlas-Destrieux_meas-count_relmat.dense.tsv")
    assert counts.shape == (148, 148) and counts[44, 74 + 44] == counts.sum() / 2 > 50
