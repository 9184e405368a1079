import json
import os

import pytest

from bids_app.errors import InvalidDatasetError, NothingMatchedError, UsageError
from bids_app.inputs.dataset import find_scans
from bids_app.inputs.selection import Selection
from bids_app.inputs.validation import validate
from bids_app.request import Request
from tests.datasets import describe, put, relmat


def site(folder, *names):
    for name in names:
        person, _, rest = name.partition("_")
        session = rest.partition("_")[0] if rest.startswith("ses-") else ""
        put(folder / person / session / "anat", name, b"voxels")
    return describe(folder)


def found(folder, **options):
    scans = find_scans(folder, "t1w", Selection.of(Request(folder, folder, **options)))
    return {scan.path.name: scan.skipped for scan in scans}


def test_each_scan_is_used_or_passed_over_with_a_reason(tmp_path):
    reasons = {
        "sub-01_run-1_T1w.nii.gz": None,
        "sub-01_run-2_part-mag_T1w.nii": None,
        "sub-01_run-2_part-phase_T1w.nii": "phase",
        "sub-01_ce-gad_T1w.nii.gz": "contrast",
        "sub-01_run-1_acq-x_T1w.nii.gz": "out of order",
        "sub-01_run-1_space-MNI_T1w.nii.gz": "same scan",
        "sub-02_ses-a_T1w.nii": "same scan",
        "sub-02_ses-a_T1w.nii.gz": "same scan",
        "sub-02_ses-b_final_T1w.nii.gz": "not a BIDS name",
    }
    put(site(tmp_path, *reasons, "sub-03_T2w.nii.gz"), "sub-01/anat/._sub-01_T1w.nii.gz")
    scans = found(tmp_path)
    assert scans.keys() == reasons.keys()
    assert all(
        reason in scans[name] if reason else scans[name] is None for name, reason in reasons.items()
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"acquisition": "fast"}, [0]),
        ({"acquisition": None, "suffix": "T1w"}, [1, 2]),
        ({"run": [2, 3]}, [1]),
        ({"session": "*"}, [2]),
    ],
)
def test_the_filter_file_reads_as_in_fmriprep(tmp_path, query, expected):
    names = ["sub-01_acq-fast_T1w.nii", "sub-01_run-02_T1w.nii", "sub-02_ses-1_T1w.nii"]
    file = put(
        site(tmp_path, *names), "filter.json", json.dumps({"t1w": query, "bold": {"task": "rest"}})
    )
    assert list(found(tmp_path, bids_filter_file=file)) == [names[index] for index in expected]


def test_a_misspelt_entity_or_an_absent_participant_is_refused(tmp_path):
    file = put(site(tmp_path, "sub-01_T1w.nii"), "filter.json", '{"t1w": {"aquisition": "x"}}')
    with pytest.raises(UsageError, match="aquisition"):
        found(tmp_path, bids_filter_file=file)
    with pytest.raises(NothingMatchedError):
        found(tmp_path, participant_label="02")


def test_one_participants_job_looks_in_no_other_folder(tmp_path, monkeypatch):
    site(tmp_path, "sub-01_T1w.nii", "sub-02_T1w.nii")
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(path) or listdir(path))
    assert list(found(tmp_path, participant_label=["sub-01"])) == ["sub-01_T1w.nii"]
    assert listed and all(path.is_relative_to(tmp_path / "sub-01") for path in listed)


def test_our_own_maps_are_never_inputs(tmp_path):
    put(tmp_path, relmat("sub-01"))
    put(tmp_path, relmat("sub-01").replace("_relmat", "_desc-adaptedTransferability_relmat"))
    assert [scan.name for scan in find_scans(tmp_path, "connectome", Selection())] == [
        relmat("sub-01")
    ]


def test_the_validator_refuses_only_for_the_description(tmp_path, caplog):
    root = site(tmp_path / "in", "sub-01_T1w.nii", "sub-02_T1w.nii")
    put(root, "sub-02/anat/sub-02_T1w.json", "{broken")
    put(root, "participants.tsv", "Participant ID;group\r\n01;a\r\n")
    put(root, "notes.docx")
    scans = find_scans(root, "t1w", Selection())
    validate(scans, tmp_path)
    assert "JSON_INVALID" in caplog.text and "participants" not in caplog.text
    for content in ("{", '{"Name": "x"}'):
        put(root, "dataset_description.json", content)
        with pytest.raises(InvalidDatasetError, match="dataset_description"):
            validate(scans, tmp_path)
