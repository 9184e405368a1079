"""The real diffusion scan beside MRtrix3, which must be on PATH: python -m benchmarks.diffusion

Both start from our denoised, realigned series and use our mask and regions, so that the steps
compared are the same: response, orientations, tracking and counting.
"""

from __future__ import annotations

import contextlib
import resource
import subprocess
import time
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from bids_app.config import DwiSettings
from bids_app.workflows.dwi import graph
from bids_app.workflows.t1w import t1w_graph
from bids_app.workflows.volume import Array

from .places import dataset, print_table, scratch

STREAMLINES = DwiSettings().streamlines


def mrtrix(*commands: str) -> float:
    """CPU seconds, on one thread."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    for command in commands:
        subprocess.run([*command.split(), "-quiet", "-force", "-nthreads", "0"], check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def mrtrix_route(made: dict[str, Any]) -> dict[str, tuple[Array, float]]:
    """Each algorithm's matrix, and the CPU seconds of the whole route to it."""
    series, mask, nodes = made["series_file"], made["series_mask_file"], made["nodes_file"]
    np.savetxt("grad.b", np.column_stack([made["gradients"].directions, made["gradients"].values]))
    shared = mrtrix(
        f"dwi2response tournier {series} response.txt -grad grad.b -mask {mask}",
        f"dwi2fod csd {series} response.txt fod.mif -grad grad.b -mask {mask}",
    )
    results = {}
    for algorithm in ("iFOD2", "SD_STREAM"):
        seconds = shared + mrtrix(
            f"tckgen fod.mif tracks.tck -algorithm {algorithm} -seed_image {mask} -mask {mask} "
            f"-select {STREAMLINES}",
            f"tck2connectome tracks.tck {nodes} {algorithm}.csv -symmetric -zero_diagonal",
        )
        results[f"MRtrix {algorithm}"] = np.loadtxt(f"{algorithm}.csv", delimiter=","), seconds
    return results


def main(folder: Path) -> None:
    subject = dataset("dwi/xa30/sub-01")
    inputs = {
        key: str(subject / f"dwi/sub-01_dwi.{end}")
        for key, end in (("dwi", "nii.gz"), ("bval", "bval"), ("bvec", "bvec"))
    }
    anatomy = t1w_graph(subject / "anat/sub-01_T1w.nii.gz", folder / "graph", "greedy", "auto")
    made = graph.add_diffusion(anatomy, False, streamlines=STREAMLINES, seed=0, **inputs).finish()
    series, mask, nodes, gradients = (
        made[k] for k in ("series_file", "series_mask_file", "nodes_file", "gradients")
    )

    start = time.process_time()
    orientations = graph.estimate_orientations(series, mask, gradients).orientations_file
    again = graph.count_streamlines(orientations, nodes, made["node_names"], STREAMLINES, seed=1)
    seconds = {"CrossDx": time.process_time() - start}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"Peak memory of the whole graph: {peak:.1f} GB")

    matrices: dict[str, Array] = {"CrossDx": made["counts"], "CrossDx, another seed": again.counts}
    for name, result in mrtrix_route(made).items():
        matrices[name], seconds[name] = result
    edges = np.triu_indices(len(again.counts), 1)
    print_table(
        ("Matrices", "Correlation of log counts"),
        (
            (
                f"{a} and {b}",
                float(np.corrcoef(*(np.log1p(matrices[n][edges]) for n in (a, b)))[0, 1]),
            )
            for a, b in combinations(matrices, 2)
        ),
    )
    print_table(("Route", "CPU seconds"), ((name, round(value)) for name, value in seconds.items()))


if __name__ == "__main__":
    scratch("diffusion").mkdir(exist_ok=True)
    with contextlib.chdir(scratch("diffusion")):
        main(scratch("diffusion"))
