"""Per-scan work, shared among workers: preprocessing, then a result from each model."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .digests import file_digest, fingerprint
from .models.storage import ModelFolder
from .outputs.names import Stage
from .outputs.results import Result
from .preprocessing.schedule import IMAGES, Placed, send_to_cluster
from .preprocessing.task import preprocess
from .progress import progress_bars
from .session import Session

log = logging.getLogger(__name__)
KILLED = (
    "its worker was killed, most likely for lack of memory; allow 3 GB a worker, or lower "
    "--nprocs, and run the same command again"
)


@dataclass(frozen=True)
class Job:
    """`results` are the stages to do, each with its model and the result to fill in."""

    placed: Placed
    results: Mapping[Stage, tuple[ModelFolder, Result]]
    atlas: Path | None
    open_set: bool
    device: str


def run_job(job: Job) -> None:
    if job.placed.task:
        preprocess(job.placed.task)
    if problem := job.placed.problem:
        _give_up(job, problem)
    elif job.results:
        from .prediction import predict_scan

        for folder, result in job.results.values():
            done = predict_scan(job.placed, folder, result, job.atlas, job.open_set, job.device)
            done.save(job.placed.files.predictions(result.stage))


def process(
    session: Session, placed: Sequence[Placed], models: Mapping[Stage, ModelFolder], title: str
) -> list[Result]:
    """Do what is not yet done, and return every scan's result at every stage."""
    request, atlas = session.request, session.atlas
    shared = (request.open_set, atlas and file_digest(atlas))
    jobs, skipped, replaced = [], [], 0
    for each in placed:
        results: dict[Stage, tuple[ModelFolder, Result]] = {}
        for stage, folder in models.items():
            key = fingerprint(each.scan.digest, each.settings, folder.digest, *shared)
            old = Result.load(each.files.predictions(stage))
            if each.task or each.scan.skipped or not old or old.key != key:
                results[stage] = (folder, Result.start(each.scan, stage, key, folder))
                replaced += bool(
                    old and stage == "unadapted" and old.model["digest"] != folder.digest
                )
        job = Job(each, results, atlas, request.open_set, session.resources.device)
        if each.scan.skipped:
            log.info("Passed over %s: %s.", each.scan.name, each.scan.skipped)
            skipped += [
                replace(r, status="skipped", reason=each.scan.skipped) for _, r in results.values()
            ]
        elif each.task or results:
            jobs.append(job)
    if replaced:
        log.info("%d unadapted results are from another model, and are recomputed.", replaced)
    if jobs:
        _run_all(session, jobs, title)
    used = [each for each in placed if not each.scan.skipped]
    # After the others, and never over them: a misnamed file can share a good one's name.
    taken = {each.files for each in used}
    homes = {each.scan.name: each.files for each in placed if each.files not in taken}
    for result in skipped:
        if result.scan in homes:
            homes[result.scan].record.unlink(missing_ok=True)
            result.save(homes[result.scan].predictions(result.stage))
    stored = [Result.load(each.files.predictions(stage)) for each in used for stage in models]
    return sorted([*filter(None, stored), *skipped], key=lambda r: (r.participant_id, r.scan))


def failures(placed: Sequence[Placed], results: Sequence[Result] = ()) -> dict[str, str]:
    """Each failed scan's cause."""
    refused = {(r.participant_id, r.session_id, r.scan): r.reason for r in results if r.reason}
    causes = (
        (scan, problem or refused.get((scan.participant, scan.session, scan.name)))
        for scan, problem in ((each.scan, each.problem) for each in placed)
    )
    return {scan.title: cause for scan, cause in causes if cause and not scan.skipped}


def _run_all(session: Session, jobs: Sequence[Job], title: str) -> None:
    from .workers import WorkerKilled, run_each

    send_to_cluster(session, [job.placed.task for job in jobs if job.placed.task])
    with progress_bars() as report:
        report(title, 0, len(jobs))
        if jobs[0].placed.scan.kind not in IMAGES:
            # A matrix takes milliseconds, and starting a worker takes seconds.
            from .compute import limited_threads

            with limited_threads(1):
                for done, job in enumerate(jobs, start=1):
                    run_job(job)
                    report(title, done, len(jobs))
            return
        for done, (job, outcome) in enumerate(run_each(run_job, jobs, session.resources), start=1):
            if isinstance(outcome, WorkerKilled):
                task = job.placed.task
                if task and not job.placed.files.record.exists():
                    task.failure(KILLED, final=False).save(task.files.record)
                _give_up(job, KILLED, final=False)
            log.debug("Finished %s.", job.placed.scan.name)
            report(title, done, len(jobs))


def _give_up(job: Job, reason: str, final: bool = True) -> None:
    for _, result in job.results.values():
        failed = replace(result, status="failed", reason=reason, key=result.key * final)
        failed.save(job.placed.files.predictions(result.stage))
