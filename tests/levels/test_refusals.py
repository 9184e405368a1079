import gzip
import json
import resource
import shutil
import subprocess
import sys

import nibabel as nib
import pytest
import torch

from bids_app.cli import main
from tests.datasets import COMMAND, describe, put, relmat


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("{target} {out} everyone", 64, "invalid choice"),
        ("{target} {out} participant --nprocs 0", 64, "--nprocs"),
        ("{out}/none {out} participant", 66, "not a folder"),
        ("{target} {target} participant", 64, "would write into"),
        ("{target} {out} participant -w {target}/work", 64, "inside the dataset"),
        ("{target} {source}/participants.tsv participant", 73, "can write to"),
        ("{target} {source} participant --model {model}", 73, "did not write"),
        ("{target} {out} participant", 18, "It has: connectome"),
        ("{target} {out} participant --model {model} --participant-label 9", 18, "selection"),
        ("{target} {out} participant --model {model} --input t1w", 64, "takes connectome"),
        ("{target} {out} participant --model nothing", 66, "no model at"),
        ("{target} {out} participant --device tpu", 64, "--device"),
        ("{source} {out} train", 64, "--label-column"),
        ("{source} {out} train --label-column dx", 65, "It has participant_id, group"),
        ("{source} {out} train --label-column site", 65, "here (60)"),
        ("{source} {out} train --label-column age", 65, "continuous"),
        ("{source} {out} train --label-column group --method cda", 64, "takes t1w"),
        ("{source} {out} train --label-column group --method jda", 64, "evaluate level only"),
        ("{source} {out} train --label-column group --config {config}", 64, "cda.treshold"),
        ("{target} {out} group --model {model} --method tvt", 64, "--source-dir"),
        ("{source} {out} group --source-dir {source} --label-column group", 65, "share scans"),
        ("{source} {out} group --target-sites there --label-column group", 18, "here (60)"),
        ("{source} {out} evaluate --label-column group --methods tat:none", 64, "no-global"),
        ("{source} {out} evaluate --label-column group --folds 40", 65, "Lower --folds"),
        ("{source} {out} participant --reports-only", 18, "no results"),
    ],
)
def test_a_bad_request_is_refused_before_anything_is_written(
    arguments, code, cause, source_site, target_site, connectome_model, tmp_path, capsys
):
    config, out = put(tmp_path, "config.toml", "[cda]\ntreshold = 1\n"), tmp_path / "out"
    places = {"source": source_site, "target": target_site, "model": connectome_model}
    with pytest.raises(SystemExit) as stopped:
        sys.exit(main(arguments.format(out=out, config=config, **places).split()))
    assert stopped.value.code == code and cause in capsys.readouterr().err
    assert not out.exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a card")
def test_cuda_without_a_card_is_refused(target_site, tmp_path, capsys):
    assert main([str(target_site), str(tmp_path), "participant", "--device", "cuda"]) == 64
    assert "no such card" in capsys.readouterr().err


def test_a_dry_run_reports_and_writes_nothing(brains, tmp_path, capsys, caplog):
    site = shutil.copytree(brains[0], tmp_path / "in")
    put(site, "sub-01/anat/sub-01_ce-gad_T1w.nii.gz", b"")
    put(site, "sub-02/anat/sub-02_T1w.nii.gz", b"broken")
    put(site, "sub-99/anat/sub-99_T1w.nii.gz", site / "sub-03/anat/sub-03_T1w.nii.gz")
    assert (
        main([str(site), str(tmp_path / "out"), "train", "--label-column", "group", "--dry-run"])
        == 1
    )
    printed = capsys.readouterr().out
    assert (
        "fail    sub-02/anat/sub-02_T1w.nii.gz: it is truncated" in printed
        and "MB of disk" in printed
    )
    assert "no row for sub-99" in caplog.text and "atrophy 3, control 3" in caplog.text
    assert "contrast-enhanced" in caplog.text and not (tmp_path / "out").exists()


def capped(*arguments):
    """With 2 GB to allocate and 30 s of CPU."""

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    done = subprocess.run([*COMMAND, *arguments], preexec_fn=limit, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stderr


def test_an_enormous_image_is_refused_from_its_header(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    put(describe(tmp_path / "in"), "sub-01/anat/sub-01_T1w.nii", header.binaryblock + bytes(100))
    code, message = capped(
        tmp_path / "in", tmp_path / "out", "participant", "--skip-bids-validation"
    )
    assert code == 1 and "past the limit of 200,000,000 voxels" in message


def test_enormous_matrices_are_refused(connectome_model, tmp_path):
    put(tmp_path / "in", relmat("sub-wide"), ("1\t" * 2100 + "\n") * 2100)
    put(tmp_path / "in", relmat("sub-bomb") + ".gz", gzip.compress(b"0\t" * 2**24) * 200)
    code, message = capped(
        tmp_path / "in", tmp_path / "out", "participant", "--model", connectome_model
    )
    assert code == 1 and "limit of 2,000" in message and "limit of 100 MB" in message


def test_a_description_cannot_ask_for_more_memory_than_its_weights_hold(
    connectome_model, target_site, tmp_path
):
    model = shutil.copytree(connectome_model, tmp_path / "model")
    content = json.loads((model / "model.json").read_text())
    content["settings"]["network"] |= {
        "width": 4096,
        "depth": 48,
        "mlp": 4096,
        "heads": 64,
        "head_width": 4096,
    }
    (model / "model.json").write_text(json.dumps(content))
    code, message = capped(target_site, tmp_path / "out", "participant", "--model", model)
    assert code == 65 and "does not match its model.json" in message
