"""The cores, memory and device that this job may use."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from .errors import UsageError
from .request import Request

WORKER_MB = 2500
CGROUP = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Resources:
    """Training uses all `cores`; scans are shared among `workers` of `threads` each."""

    cores: int
    workers: int
    threads: int
    device: str

    @classmethod
    def of(cls, request: Request) -> Resources:
        cores = request.nprocs or allowed_cores()
        threads = min(request.omp_nthreads or 1, cores)
        memory = request.mem_mb or allowed_memory_mb()
        workers = max(1, min(cores // threads, memory // WORKER_MB))
        return cls(cores, workers, threads, _checked_device(request.device))


def allowed_cores() -> int:
    """The least of the affinity mask, the cgroup quota and SLURM's grant."""
    import loky

    return int(min(loky.cpu_count(), *_numbers("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"), 2**16))


def allowed_memory_mb() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20]
    limits += _numbers("SLURM_MEM_PER_NODE")
    limits += [each * allowed_cores() for each in _numbers("SLURM_MEM_PER_CPU")]
    own = Path("/proc/self/cgroup")
    for line in own.read_text().splitlines() if own.exists() else ():
        _, controller, place = line.split(":", 2)
        name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
        for folder in (Path(place), *Path(place).parents) if name else ():
            file = CGROUP / controller / folder.relative_to("/") / str(name)
            if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdigit():
                limits.append(int(text) // 2**20)
    return min(limits)


def _numbers(*names: str) -> list[int]:
    values = (os.environ.get(name, "") for name in names)
    return [int(value) for value in values if value.isdigit() and int(value)]


def _checked_device(device: str) -> str:
    if device == "cpu":
        return device
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", device)):
        raise UsageError(f"--device must be cpu, cuda or cuda:N, not {device!r}.")
    import torch

    if not torch.cuda.is_available() or int(match[1] or 0) >= torch.cuda.device_count():
        raise UsageError(
            f"--device {device} was asked for, but torch {torch.__version__} finds no such card. "
            "Use a CUDA build, with --gpus (Docker) or --nv (Apptainer), or --device cpu."
        )
    return device
