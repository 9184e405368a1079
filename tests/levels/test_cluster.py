"""Jobs that run together, are killed, or run out of something."""

import errno
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest

import bids_app
from bids_app.errors import CannotWriteError
from bids_app.request import Request
from bids_app.resources import Resources
from tests.datasets import COMMAND, contents, read_tsv


def started(*arguments, **options):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stderr=subprocess.PIPE, text=True, **options
    )


def wait_for(condition, process):
    while not (found := condition()):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)
    return found


def workers(process):
    lists = Path(f"/proc/{process.pid}/task").glob("*/children")
    children = [int(pid) for each in lists for pid in each.read_text().split()]
    return [pid for pid in children if b"popen_loky" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def visible(folder):
    return {name: content for name, content in contents(folder).items() if ".partial-" not in name}


def test_eight_jobs_started_together_write_what_one_does(connectome_model, target_site, tmp_path):
    labels = [f"2x00{number}" for number in range(8)]
    bids_app.participant(
        target_site, tmp_path / "serial", model=connectome_model, participant_label=labels
    )
    common = (target_site, tmp_path / "array", "participant", "--model", connectome_model)
    jobs = [started(*common, "--participant-label", label) for label in labels]
    assert [job.communicate()[1] for job in jobs if job.wait()] == []
    assert contents(tmp_path / "array") == contents(tmp_path / "serial")


def test_a_run_killed_in_preprocessing_and_in_writing_resumes(brains, tmp_path):
    site, unbroken = brains
    out, work = tmp_path / "out", tmp_path / "work"
    command = (site, out, "participant", "--preprocess-only", "--nprocs", 1, "-w", work)
    command += ("--participant-label", "01", "02", "03", "--skip-bids-validation")
    first = out / "sub-01/anat/sub-01_desc-preproc_qc.json"
    moments = (
        lambda: (
            first.exists()
            and len(list(work.glob("scans/*/read_head")))
            and not list(work.glob("scans/*/standardise"))
        ),
        lambda: list(out.glob("sub-02/figures/*mask*")),
    )
    finished = set()
    for moment in moments:
        job = started(*command, start_new_session=True)
        wait_for(moment, job)
        os.killpg(job.pid, signal.SIGKILL)
        job.communicate()
        finished.add(first.stat().st_mtime_ns)
    assert started(*command).wait() == 0
    assert finished == {first.stat().st_mtime_ns}
    for person in ("sub-01", "sub-02", "sub-03"):
        assert visible(out / person) == contents(unbroken / person)


def test_a_run_killed_in_training_resumes(source_site, target_site, tmp_path):
    def command(name):
        options = (
            "--label-column",
            "group",
            "--steps",
            150,
            "--nprocs",
            1,
            "-w",
            tmp_path / f"{name}-work",
        )
        return (target_site, tmp_path / name, "group", "--source-dir", source_site, *options)

    unbroken, job = started(*command("unbroken")), started(*command("killed"))
    wait_for(lambda: list(tmp_path.glob("killed-work/checkpoints/*/source.pt")), job)
    job.kill()
    job.communicate()
    assert not (tmp_path / "killed/model").exists()
    log = started(*command("killed")).communicate()[1]
    assert "adaptation:" in log and "source:" not in log and unbroken.wait() == 0
    assert contents(tmp_path / "killed") == contents(tmp_path / "unbroken")


def test_a_killed_worker_fails_its_scan_and_the_rest_finish(brains, tmp_path):
    options = (
        "--participant-label",
        "01",
        "02",
        "--nprocs",
        1,
        "--skip-bids-validation",
        "-w",
        tmp_path / "work",
    )
    job = started(brains[0], tmp_path / "out", "participant", *options)
    wait_for(lambda: list(tmp_path.glob("work/scans/*/read_head")), job)
    os.kill(workers(job)[0], signal.SIGKILL)
    assert "lack of memory" in job.communicate()[1] and job.returncode == 1
    tables = sorted(tmp_path.rglob("*_predictions.tsv"))
    assert [read_tsv(path)[0]["status"] for path in tables] == ["failed", "done"]
    assert started(brains[0], tmp_path / "out", "participant", *options).wait() == 0
    assert read_tsv(tables[0])[0]["status"] == "done"


def test_a_disk_that_fills_in_preprocessing_ends_the_run(brains, tmp_path):
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    job = started(
        brains[0], tmp_path, "participant", "--skip-bids-validation", preexec_fn=small_disk
    )
    message = job.communicate()[1]
    assert job.returncode == 73 and "no space left" in message and "Traceback" not in message
    assert not list(tmp_path.rglob("*_qc.json"))


def test_a_disk_that_fills_while_saving_keeps_the_old_model(source_site, tmp_path, monkeypatch):
    options = {"label_column": "group", "method": "linear", "overwrite": True}
    before = contents(bids_app.train(source_site, tmp_path, **options).model)

    def fill(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    with pytest.raises(CannotWriteError, match="no space left"):
        bids_app.train(source_site, tmp_path, random_seed=1, **options)
    assert contents(tmp_path / "model") == before and not list(tmp_path.glob(".partial*"))


def test_nothing_is_written_outside_the_output_and_work_folders(brains, tmp_path):
    places = {name: tmp_path / name for name in ("home", "tmp", "cwd")}
    for folder in places.values():
        folder.mkdir()
    environment = {"HOME": str(places["home"]), "TMPDIR": str(places["tmp"])}
    options = ("--participant-label", "01", "-w", tmp_path / "work")
    job = started(
        brains[0], tmp_path / "out", "participant", *options, env=environment, cwd=places["cwd"]
    )
    assert job.wait() == 0, job.stderr.read()
    assert [path for folder in places.values() for path in folder.rglob("*")] == []


def test_the_jobs_own_limits_are_obeyed(monkeypatch):
    assert Resources.of(Request("in", "out", nprocs=8, omp_nthreads=2, mem_mb=64000)).workers == 4
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "6000")
    assert Resources.of(Request("in", "out", nprocs=8)).workers == 2
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert Resources.of(Request("in", "out")).cores == 1
    finally:
        os.sched_setaffinity(0, allowed)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert Resources.of(Request("in", "out")).cores == 1
