"""CPU seconds of a training step under the `paper` preset, ours or plain, printed as JSON.

python -m benchmarks.steps {cda,tat} {ours,plain}. Values do not affect the time, so they are noise.
"""

from __future__ import annotations

import json
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import torch

from bids_app.models.batch import Domains
from bids_app.models.cohort import Cohort
from bids_app.models.grid import volume_shape
from bids_app.models.methods.registry import method_class
from bids_app.models.presets import changed, preset_settings
from bids_app.models.training import Trainer

# The first step of each stage chooses kernels and claims memory, and is not counted.
STEPS = 3
SCANS, NODES = 16, 148
KINDS = {"cda": "t1w", "tat": "connectome"}
LABELS = np.arange(SCANS) % 2


def scans(method: str) -> np.ndarray:
    grid = preset_settings("paper", method, KINDS[method]).grid
    shape = volume_shape(grid) if method == "cda" else (NODES, NODES)
    return np.random.default_rng(0).standard_normal((2, SCANS, *shape), np.float32)


def ours(method: str) -> list[float]:
    source, target = map(Cohort.of, scans(method))
    stages = 3 if method == "cda" else 2
    length = {"training": {"steps": stages * STEPS, "source_share": 1 / stages}}
    settings = changed(preset_settings("paper", method, KINDS[method]), length)
    network = method_class(method)(source.store.shape[1:], 2, settings)
    ends = defaultdict(list)
    trainer = Trainer(progress=lambda phase, *_: ends[phase].append(time.process_time()))
    if method == "cda":
        network.fit(source.labelled(LABELS), trainer)
    network.adapt(Domains(source.labelled(LABELS), target, torch.ones(2) / 2), trainer)
    return [float(np.diff(times).mean()) for times in ends.values()]


def plain(method: str) -> list[float]:
    from . import plain_cda, plain_tat

    source, target = torch.from_numpy(scans(method))
    data = (source, torch.from_numpy(LABELS), target)
    steps: Iterable[Callable[[], None]]
    steps = plain_cda.stages(*data) if method == "cda" else [plain_tat.stepper(*data)]
    seconds = []
    for step in steps:
        step()
        start = time.process_time()
        for _ in range(STEPS - 1):
            step()
        seconds.append((time.process_time() - start) / (STEPS - 1))
    return seconds


if __name__ == "__main__":
    print(json.dumps({"ours": ours, "plain": plain}[sys.argv[2]](sys.argv[1])))
