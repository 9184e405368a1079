import subprocess

import nibabel as nib
import numpy as np
import pytest

import bids_app
from bids_app.cli import main
from bids_app.errors import UsageError
from bids_app.inputs.validation import run_validator
from bids_app.models.storage import open_model
from bids_app.outputs.files import read_json
from bids_app.workflows.reader import read_anatomy
from bids_app.workflows.template import template
from bids_app.workflows.volume import Volume
from tests.datasets import COMMAND, as_text, describe, put, read_tsv
from tests.workflows.test_reader import ORDERS, stored_as

SPACE = "space-MNI152NLin2009aSym"


def t1w(person, entities=""):
    return f"{person}/anat/{person}{entities}_T1w.nii.gz"


def steps(out, person):
    return read_json(out / f"{person}/anat/{person}_desc-preproc_qc.json")["steps"]


@pytest.fixture(scope="module")
def real_run(data, tmp_path_factory):
    site, out = describe(tmp_path_factory.mktemp("real")), tmp_path_factory.mktemp("out")
    for person in ("sub-philips", "sub-thick5", "sub-fruit"):
        put(site, t1w(person), data / "t1w/scanners" / t1w(person))
    put(site, t1w("sub-cut"), (site / t1w("sub-philips")).read_bytes()[:500_000])
    put(site, t1w("sub-philips", "_part-phase"), site / t1w("sub-philips"))
    return out, subprocess.run([*COMMAND, site, out, "participant"], capture_output=True, text=True)


def test_bad_scans_fail_alone_with_their_causes(real_run):
    out, done = real_run
    rows = {
        path.name.partition("_desc")[0]: read_tsv(path)[0]
        for path in out.rglob("*_predictions.tsv")
    }
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert {name: (row["status"], row["prediction"]) for name, row in rows.items()} == {
        "sub-philips": ("done", "older"),
        "sub-thick5": ("done", "younger"),
        "sub-fruit": ("failed", "n/a"),
        "sub-cut": ("failed", "n/a"),
        "sub-philips_part-phase": ("skipped", "n/a"),
    }
    assert (
        "does not align" in rows["sub-fruit"]["reason"] and "truncated" in rows["sub-cut"]["reason"]
    )
    assert "does not align" in (out / "sub-fruit.html").read_text()
    assert "Thick slices" in (out / "sub-thick5.html").read_text()
    assert not list((out / "sub-fruit").rglob("*.nii.gz"))


def test_the_outputs_are_those_of_the_contract(real_run, data, tmp_path):
    out, _ = real_run
    folder = out / "sub-philips/anat"
    expected = {
        "desc-brain_mask.nii.gz",
        f"{SPACE}_desc-preproc_T1w.nii.gz",
        f"{SPACE}_res-2_desc-affine_T1w.nii.gz",
        "from-T1w_to-MNI152NLin2009aSym_mode-image_xfm.h5",
        "desc-unadapted_predictions.tsv",
        "desc-unadapted_regions.tsv",
        f"{SPACE}_desc-unadaptedTransferability_statmap.nii.gz",
        f"{SPACE}_desc-unadaptedSaliency_statmap.nii.gz",
    }
    expected |= {name.split(".")[0] + ".json" for name in expected} | {"desc-preproc_qc.json"}
    assert {
        path.name.removeprefix("sub-philips_")
        for path in folder.iterdir()
        if "phase" not in path.name
    } == expected
    assert nib.load(folder / f"sub-philips_{SPACE}_desc-preproc_T1w.nii.gz").shape == (
        181,
        217,
        181,
    )
    mask, original = (
        nib.load(folder / "sub-philips_desc-brain_mask.nii.gz"),
        nib.load(data / "t1w/scanners" / t1w("sub-philips")),
    )
    assert mask.shape == original.shape and np.allclose(mask.affine, original.affine, atol=1e-3)
    assert sum(path.stat().st_size for path in (out / "sub-philips").rglob("*")) < 25e6
    assert [issue for issue in run_validator(out, tmp_path) if issue["severity"] == "error"] == []


def test_a_real_scan_however_stored_gives_one_answer_and_keeps_its_left(data, tmp_path):
    site, random = describe(tmp_path / "in"), np.random.default_rng(0)
    head = read_anatomy(data / "t1w/ixi-hh-head" / t1w("sub-IXI015"))[0].reoriented()
    tissue = head.with_data(head.data > np.percentile(head.data, 70))
    points = nib.affines.apply_affine(head.affine, np.indices(head.data.shape).T).T
    marker = np.linalg.norm(points.T - (tissue.centroid() + np.array([-25, 0, 25])), axis=-1).T < 5
    marked = np.where(marker, 2 * np.percentile(head.data, 99), head.data)
    sheared = nib.affines.from_matvec(
        np.array([[1, 0.02, 0], [0, 0.94, -0.34], [0, 0.34, 0.94]]), [300, 0, 0]
    )
    versions = [
        (marked, head.affine, "float32", "mm"),
        (marked * 1e-4, head.affine, "int16", "meter"),
        (marked * 37, head.affine, "uint16", "micron"),
        ((marked - marked.mean()) / marked.std(), head.affine, "float64", "mm"),
        (marked, sheared @ head.affine, "float32", "mm"),
    ]
    for run, (values, affine, dtype, unit) in enumerate(versions):
        path = put(site, t1w("sub-01", f"_run-{run}"))
        stored_as(
            path,
            nib.Nifti1Image(values, affine),
            ORDERS[random.integers(48)],
            dtype,
            unit,
            nib.Nifti1Image,
        )
    outcome = bids_app.participant(site, tmp_path / "out")
    assert outcome.failures == {} and np.ptp([row["p_older"] for row in outcome.predictions]) < 0.02
    for path in (tmp_path / "out").rglob("*desc-preproc_T1w.nii.gz"):
        image = Volume.load(path)
        assert image.with_data(image.data > 0.8 * image.data.max()).centroid()[0] < -15


def test_three_classes_go_through_train_and_group(brains, tmp_path):
    site, earlier = brains
    source, target = describe(tmp_path / "source"), describe(tmp_path / "target")
    for number in range(1, 7):
        put(source, t1w(f"sub-0{number}"), site / t1w(f"sub-0{number}"))
    put(source, t1w("sub-07"), b"broken")
    put(
        source,
        "participants.tsv",
        as_text([("participant_id", "dx"), *((f"0{n}", "abc"[n % 3]) for n in range(1, 8))]),
    )
    for number in (1, 2):
        brain = Volume.load(site / t1w(f"sub-0{number}"))
        brain.with_data(brain.data**0.8).save(put(target, t1w(f"sub-0{number}")))
    config = put(tmp_path, "config.toml", "[extras]\nsafeguards = false\n[training]\nbatch = 4\n")
    out = tmp_path / "out"
    outcome = bids_app.group(
        target,
        out,
        source_dir=source,
        label_column="dx",
        steps=12,
        config=config,
        derivatives=earlier,
    )
    assert list(outcome.failures) == ["source " + t1w("sub-07")]
    assert open_model(out).description.training.class_people == (2, 2, 2)
    rows = read_tsv(out / "group_predictions.tsv")
    assert [(row["stage"], row["adaptation_applied"]) for row in rows] == [
        ("unadapted", "false"),
        ("adapted", "true"),
    ] * 2
    assert all(
        sum(float(row[f"p_{name}"]) for name in "abc") == pytest.approx(1, abs=1e-4) for row in rows
    )
    assert sorted(path.name for path in out.glob("sub-*/")) == ["sub-01", "sub-02"]
    assert {"vit_accepted", "share_c", "source_loss"} <= read_tsv(out / "logs/training.tsv")[
        0
    ].keys()
    assert [issue for issue in run_validator(out, tmp_path) if issue["severity"] == "error"] == []


def test_work_is_reused_by_content_and_redone_when_a_scan_changes(brains, tmp_path):
    site, earlier = brains
    renamed, out = describe(tmp_path / "in"), tmp_path / "out"
    link, image = (
        put(renamed, t1w("sub-01"), site / t1w("sub-04")),
        f"_{SPACE}_desc-preproc_T1w.nii.gz",
    )
    for person in ("sub-04", "sub-05"):
        link.unlink()
        link.symlink_to(site / t1w(person))
        bids_app.participant(renamed, out, derivatives=earlier, skip_bids_validation=True)
        assert (out / f"sub-01/anat/sub-01{image}").read_bytes() == (
            earlier / f"{person}/anat/{person}{image}"
        ).read_bytes()
    times = {path: path.stat().st_mtime_ns for path in (out / "sub-01").rglob("*.*")}
    bids_app.participant(renamed, out)
    assert times == {path: path.stat().st_mtime_ns for path in times}
    with pytest.raises(UsageError, match="new output folder"):
        bids_app.participant(renamed, out, registration="affine")


def test_fmripreps_image_and_mask_are_used(brains, tmp_path):
    brain, other = Volume.load(brains[0] / t1w("sub-01")), tmp_path / "fmriprep"
    brain.with_data(brain.data + 300).save(put(other, t1w("sub-01", "_desc-preproc")))
    brain.with_data(brain.data > 0).save(put(other, "sub-01/anat/sub-01_desc-brain_mask.nii.gz"))
    put(other, t1w("sub-01", "_space-MNI152NLin2009cAsym_desc-preproc"), b"not this one")
    outcome = bids_app.participant(
        brains[0], tmp_path / "out", participant_label="01", derivatives=other, preprocess_only=True
    )
    assert outcome.failures == {} and steps(tmp_path / "out", "sub-01") == ["reused-t1w", "greedy"]


def test_the_affine_route_through_a_plugin_with_the_users_atlas(brains, tmp_path):
    halves = (template().data > 0) * np.where(np.arange(181) < 90, 5, 9)[:, None, None]
    atlas = (
        template().with_data(halves.astype(np.int16)).strided(2).save(tmp_path / "halves.nii.gz")
    )
    put(tmp_path, "halves.tsv", "index\tname\n5\tleft half\n9\tright half\n")
    plugin, out = put(tmp_path, "plugin.yml", "plugin: Linear\n"), tmp_path / "a folder"
    options = [
        "--participant_label",
        "02",
        "--registration",
        "affine",
        "--atlas",
        atlas,
        "--use-plugin",
        plugin,
    ]
    assert (
        main(list(map(str, [brains[0], out, "participant", *options, "-w", tmp_path / "my work"])))
        == 0
    )
    assert steps(out, "sub-02") == ["own-mask", "n4", "affine"]
    regions = read_tsv(out / "sub-02/anat/sub-02_desc-unadapted_regions.tsv")
    assert [(row["index"], row["name"]) for row in regions] == [
        ("5", "left half"),
        ("9", "right half"),
    ]
    assert "trained on greedy registration" in (out / "sub-02.html").read_text()


def test_the_syn_route_aligns_and_says_so(brains, tmp_path):
    outcome = bids_app.participant(
        brains[0], tmp_path, participant_label="01", registration="syn", preprocess_only=True
    )
    text = (tmp_path / "logs/CITATION.md").read_text()
    assert outcome.failures == {} and "SyN" in text and "Greedy" not in text
    quality = read_json(tmp_path / "sub-01/anat/sub-01_desc-preproc_qc.json")["quality"]
    assert quality["warped_score"] > quality["affine_score"] + 0.02


def test_pretrained_encoders_start_a_model_and_tables_get_regional_measures(brains, tmp_path):
    site, earlier = brains
    shared = {"derivatives": earlier, "steps": 2, "skip_bids_validation": True}
    encoders = bids_app.pretrain(site, tmp_path / "encoders", **shared).model
    model = bids_app.train(
        site, tmp_path / "trained", label_column="group", init=encoders, **shared
    ).model
    assert open_model(model).description.training.pretrained
    with pytest.raises(UsageError, match="--init"):
        bids_app.participant(site, tmp_path / "out", model=encoders)
    outcome = bids_app.evaluate(
        site,
        tmp_path / "trained",
        label_column="group",
        methods=["tca"],
        folds=3,
        repeats=1,
        **shared,
    )
    assert (
        np.mean(
            [
                row["prediction"] == row["label"]
                for row in outcome.predictions
                if row["method"] == "tca"
            ]
        )
        > 0.8
    )
