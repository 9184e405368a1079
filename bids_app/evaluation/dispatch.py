"""Doing an evaluation's runs: in workers here, or as SLURM jobs through submitit."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ..config import read_toml
from ..errors import DataError, UsageError
from ..progress import progress_bars
from ..session import Session
from ..workers import WorkerKilled, run_each


def run_all(session: Session, runs: Sequence[Callable[[], None]], title: str) -> None:
    if not runs:
        return
    with progress_bars() as report:
        report(title, 0, len(runs))
        if session.request.slurm:
            for done, job in enumerate(_submit(session, runs), start=1):
                try:
                    job.result()
                except RuntimeError as error:
                    cause = str(error).strip().splitlines()[0]
                    raise DataError(
                        f"SLURM job {job.job_id} failed ({cause}). Its log is {job.paths.stderr}; "
                        "the same command resumes."
                    ) from error
                report(title, done, len(runs))
            return
        resources = session.resources
        if resources.device != "cpu":
            resources = replace(resources, workers=1, threads=resources.cores)
        # The thread count changes the last digits, so it may not depend on how many runs are left.
        for done, (_, outcome) in enumerate(run_each(operator.call, runs, resources), start=1):
            if isinstance(outcome, WorkerKilled):
                raise DataError(
                    "A training worker was killed, most likely for lack of memory. Lower --nprocs; "
                    "the same command resumes."
                )
            report(title, done, len(runs))


def _submit(session: Session, runs: Sequence[Callable[[], None]]) -> Sequence[Any]:
    import submitit

    assert session.request.slurm is not None
    parameters = read_toml(session.request.slurm)
    try:
        executor = submitit.SlurmExecutor(
            session.work / "slurm", python=parameters.pop("python", None)
        )
        executor.update_parameters(**{"job_name": "crossdx", "time": 240, **parameters})
        return list(executor.submit_array(list(runs)))
    except (RuntimeError, ValueError) as error:
        raise UsageError(f"--slurm could not submit: {error}") from error
