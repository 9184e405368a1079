"""Giving torch this job's cores and device."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

from .models.training import Trainer
from .progress import progress_bars
from .session import Session


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def training(session: Session, run: str) -> Iterator[Trainer]:
    """A trainer that resumes the run called `run`, whose checkpoints go once it has finished."""
    checkpoints = session.work / "checkpoints" / run[:16]
    with limited_threads(session.resources.cores), progress_bars() as report:
        yield Trainer(session.resources.device, session.request.random_seed, checkpoints, report)
    shutil.rmtree(checkpoints, ignore_errors=True)
