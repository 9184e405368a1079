"""Each feature beside its baseline, in one run: python -m benchmarks.speed [PART...]"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bids_app.workers import THREAD_LIMITS

from .bundled import SHARP_HEADS
from .places import dataset, linked_dataset, print_table, scratch, t1w_of

Row = tuple[str, str, str]
APP = ("-m", "bids_app")


@dataclass(frozen=True)
class Cost:
    cpu: float
    wall: float
    megabytes: float
    printed: bytes

    def __str__(self) -> str:
        return f"{self.cpu:.1f} s CPU, {self.wall:.1f} s wall, {self.megabytes:.0f} MB"


def measure(*arguments: object) -> Cost:
    """A new Python process, with its workers. Memory is that of the largest of them."""
    start, environment = time.perf_counter(), os.environ | dict.fromkeys(THREAD_LIMITS, "1")
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, *map(str, arguments)], env=environment, **quiet)
    printed = process.stdout.read() if process.stdout else b""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {arguments}")
    return Cost(
        usage.ru_utime + usage.ru_stime,
        time.perf_counter() - start,
        usage.ru_maxrss / 1024,
        printed,
    )


def fresh(name: str) -> Path:
    shutil.rmtree(scratch(f"speed/{name}"), ignore_errors=True)
    return scratch(f"speed/{name}")


def participant(source: Path, *options: object) -> Cost:
    return measure(*APP, source, fresh("out"), "participant", "-w", fresh("work"), *options)


def heads() -> Iterator[Row]:
    scanners, chosen = dataset("t1w/scanners"), ("--participant-label", *SHARP_HEADS)
    stock = [
        measure("-m", "benchmarks.stock", t1w_of("scanners", each), fresh("stock"))
        for each in SHARP_HEADS
    ]
    for person, cost in zip(SHARP_HEADS, stock, strict=True):
        yield f"Stock recipe, {person}", str(cost), ""
    one = participant(scanners, "--participant-label", SHARP_HEADS[0], "--nprocs", 1)
    written = sum(path.stat().st_size for path in scratch("speed/out").rglob("*")) / 1e6
    yield (
        f"`participant`, {SHARP_HEADS[0]}, cold; writes {written:.0f} MB",
        str(one),
        f"{stock[0].cpu / one.cpu:.1f}x the stock",
    )
    call = (
        "import sys, bids_app; bids_app.participant(*sys.argv[1:3], participant_label=sys.argv[3])"
    )
    python = measure("-c", call, scanners, fresh("out"), SHARP_HEADS[0])
    yield "The same through Python", str(python), f"{stock[0].cpu / python.cpu:.1f}x the stock"
    four = participant(scanners, *chosen, "--nprocs", 1)
    yield (
        "`participant`, four heads",
        str(four),
        f"{sum(c.cpu for c in stock) / four.cpu:.1f}x the stock",
    )
    again = measure(
        *APP, scanners, scratch("speed/out"), "participant", *chosen, "-w", scratch("speed/work")
    )
    yield (
        "The same, with nothing left to do",
        str(again),
        f"{four.wall / again.wall:.0f}x its first run",
    )


def workers() -> Iterator[Row]:
    people = sorted(path.name for path in dataset("t1w/ixi-hh-head").glob("sub-*"))[:12]
    one, two = (
        participant(dataset("t1w/ixi-hh-head"), "--participant-label", *people, "--nprocs", n)
        for n in (1, 2)
    )
    yield (
        "`participant`, 12 heads at 2 mm, two workers",
        str(two),
        f"{one.wall / two.wall:.2f}x one worker",
    )


def through_both(level: str, source: Path, **options: Any) -> tuple[Cost, Cost]:
    """The command and the Python function, each into a new folder, on one core."""
    options |= {"nprocs": 1, "work_dir": str(fresh("work"))}
    pairs = ((f"--{name.replace('_', '-')}", value) for name, value in options.items())
    flags = [part for pair in pairs for part in pair if part is not True]
    command = measure(*APP, source, fresh("out"), level, *flags)
    fresh("work")
    call = f"import bids_app; bids_app.{level}({str(source)!r}, {str(fresh('out'))!r}, **{options})"
    return command, measure("-c", call)


def levels() -> Iterator[Row]:
    abide, small = dataset("connectome/abide"), {"source_sites": "LEUVEN"}
    labelled = {"label_column": "diagnosis"}
    jobs = {
        "`train`, 56 connectomes": ("train", labelled | small),
        "`train`, 719": ("train", labelled),
        "`group`, 50 connectomes": ("group", {"model": "tat-autism", "target_sites": "PITT"}),
        "`group`, 719": ("group", {"model": "tat-autism"}),
        "`pretrain`, 50 connectomes": ("pretrain", {"target_sites": "PITT"}),
        "`pretrain`, 719": ("pretrain", {}),
    }
    for title, (level, options) in jobs.items():
        command, python = through_both(level, abide, **options)
        yield title, str(command), f"Python: {python}"
    for title, options in (("56 and 50", small), ("816 and 50", {})):
        command, python = through_both(
            "evaluate",
            dataset("features/abide-freesurfer"),
            **labelled | options | {"methods": "linear", "target_sites": "PITT"},
        )
        yield f"`evaluate`, 5 x 5, {title} rows", str(command), f"Python: {python}"
    command, python = through_both(
        "participant", dataset("dwi/xa30"), input="dwi", preprocess_only=True
    )
    yield "`participant`, a diffusion scan", str(command), f"Python: {python}"


def steps() -> Iterator[Row]:
    # The `paper` preset spends 3,000, 1,000 and 1,000 steps in CDA's stages.
    for method, lengths in (("cda", (3, 1, 1)), ("tat", (1,))):
        costs = [measure("-m", "benchmarks.steps", method, who) for who in ("ours", "plain")]
        ours, plain = (np.average(json.loads(c.printed), weights=lengths) for c in costs)
        yield (
            f"A step of {method.upper()}, `paper`",
            f"{ours:.1f} s CPU, {costs[0].megabytes:.0f} MB; "
            f"plain {plain:.1f} s, {costs[1].megabytes:.0f} MB",
            f"{plain / ours:.1f}x",
        )


def tables() -> Iterator[Row]:
    for size in ("small", "large"):
        ours, theirs = (
            json.loads(measure("-m", "benchmarks.tables", size, who).printed)
            for who in ("ours", "skada")
        )
        for method, (seconds, right) in ours.items():
            other, its_right = theirs[method]
            yield (
                f"`{method}`, {size} table",
                f"{seconds:.3f} s CPU, {right:.0%} right; skada {other:.3f} s, {its_right:.0%}",
                f"{other / seconds:.1f}x",
            )


def copies(count: int, original: Path, pattern: str) -> Path:
    """A dataset of `count` people who all have one file."""
    names = {pattern.format(f"sub-{number:04d}"): original for number in range(count)}
    return linked_dataset(fresh(f"copies-{count}"), "Copies", names)


def scaling() -> Iterator[Row]:
    for count in (500, 5000):
        source = copies(count, t1w_of("ixi-guys", "sub-IXI002"), "{}_T1w.nii.gz")
        dry = participant(source, "--dry-run")
        yield (
            f"`--dry-run`, {count} subjects",
            str(dry),
            f"{1000 * dry.cpu / count:.1f} ms a subject",
        )
        one = participant(source, "--participant-label", "0001", "--preprocess-only")
        yield f"Preprocessing one of {count} subjects", str(one), ""
    matrix = next(dataset("connectome/abide").rglob("*_relmat.tsv.gz"))
    for count in (100, 1000):
        source = copies(count, matrix, "{}_" + matrix.name.partition("_")[2])
        cost = participant(source, "--model", "tat-autism")
        yield (
            f"`participant`, {count} connectomes",
            str(cost),
            f"{1000 * cost.cpu / count:.0f} ms a scan",
        )
        config = scratch("speed/unguarded.toml")
        config.write_text("[extras]\nsafeguards = false\n")
        cost = measure(
            *APP,
            source,
            scratch("speed/out"),
            "group",
            "--steps",
            50,
            "--config",
            config,
            "-w",
            scratch("speed/work"),
        )
        yield f"`group`, {count} connectomes, 50 steps", str(cost), ""
        pages = measure(*APP, source, scratch("speed/out"), "group", "--reports-only")
        yield f"Every page of {count} scans", str(pages), ""


if __name__ == "__main__":
    parts = {part.__name__: part for part in (heads, workers, levels, steps, tables, scaling)}
    for name in sys.argv[1:] or parts:
        print_table(("Work", "Cost", "Beside"), list(parts[name]()))
