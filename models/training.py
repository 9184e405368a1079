"""The one training loop. A method hands it phases; a phase is the updates made at each step."""

from __future__ import annotations

import math
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .allocator import reusing_memory
from .batch import Batch, Domains
from .errors import ModelError
from .settings import Settings, TrainingSettings

CHECKPOINT_SECONDS = 30
LOG_POINTS = 40
Rates = Sequence[tuple[nn.Module, float]]


@dataclass(frozen=True)
class Update:
    """One optimiser step on `loss`. Everything but `trains` is frozen, BatchNorm included."""

    loss: Callable[[Batch], Tensor]
    trains: Sequence[nn.Module]


@dataclass(frozen=True)
class Phase:
    name: str
    steps: int
    updates: Sequence[Update]
    before_step: Callable[[int], None] | None = None


@dataclass(frozen=True)
class Trainer:
    """Runs phases, resuming from `checkpoints`. `progress` hears (phase, steps done, steps)."""

    device: str = "cpu"
    seed: int = 0
    checkpoints: Path | None = None
    progress: Callable[[str, int, int], None] | None = None
    history: list[dict[str, Any]] = field(default_factory=list)

    @contextmanager
    def seeded(self, *purpose: object) -> Iterator[None]:
        """Randomness that follows from the seed and the purpose, and leaves the caller's alone."""
        generators = [torch.default_generator]
        if self.device.startswith("cuda"):
            torch.cuda.init()
            index = torch.device(self.device).index or 0
            generators.append(torch.cuda.default_generators[index])
        states = [generator.get_state() for generator in generators]
        for generator in generators:
            generator.manual_seed(zlib.crc32(repr((self.seed, *purpose)).encode()))
        try:
            yield
        finally:
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)

    @reusing_memory()
    def run(
        self, network: nn.Module, rates: Rates, phase: Phase, domains: Domains, settings: Settings
    ) -> None:
        training = settings.training
        adapting = domains.target is not None
        optimiser = _optimiser(rates, training)
        start, log = self._resume(phase, network, optimiser)
        factor = training.adaptation_rate if adapting else 1
        frozen_statistics = adapting and not training.update_batchnorm
        reduced = uses_bfloat16(settings, self.device, domains.shape)
        clipped = [[list(part.parameters()) for part in each.trains] for each in phase.updates]
        recent: dict[str, list[Tensor]] = defaultdict(list)
        saved_at = time.monotonic()
        for step in range(start, phase.steps):
            for group, (_, rate) in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * factor * rate_factor(step, phase.steps, training)
            # Seeding each step makes a resumed run equal to an unbroken one.
            with self.seeded(phase.name, step):
                if phase.before_step:
                    phase.before_step(step)
                batch = Batch(domains, settings, self.device, step / phase.steps, recent)
                for update, parts in zip(phase.updates, clipped, strict=True):
                    if step == start or len(phase.updates) > 1 or phase.before_step:
                        _unfreeze(network, update.trains, frozen_statistics)
                    with torch.autocast(self.device.split(":")[0], torch.bfloat16, reduced):
                        loss = update.loss(batch)
                    batch.log(f"{update.loss.__name__.strip('_')}", loss)
                    _descend(loss, optimiser, parts, training.clip)
            done = step + 1
            if done % max(1, phase.steps // LOG_POINTS) == 0 or done == phase.steps:
                log.append({"phase": phase.name, "step": done, **_means(recent, phase)})
                recent.clear()
                if done == phase.steps or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                    self._save(phase, network, optimiser, done, log)
                    saved_at = time.monotonic()
            if self.progress:
                self.progress(phase.name, done, phase.steps)
        self.history.extend(log)
        network.requires_grad_(False).eval()

    def _checkpoint(self, phase: Phase) -> Path | None:
        return self.checkpoints and self.checkpoints / f"{phase.name.replace(' ', '-')}.pt"

    def _resume(
        self, phase: Phase, network: nn.Module, optimiser: torch.optim.Optimizer
    ) -> tuple[int, list[dict[str, Any]]]:
        path = self._checkpoint(phase)
        if path is None or not path.exists():
            return 0, []
        state = torch.load(path, map_location=self.device, weights_only=True)
        network.load_state_dict(state["network"])
        if state["step"] < phase.steps:
            optimiser.load_state_dict(state["optimiser"])
        return state["step"], state["log"]

    def _save(
        self,
        phase: Phase,
        network: nn.Module,
        optimiser: torch.optim.Optimizer,
        step: int,
        log: list[dict[str, Any]],
    ) -> None:
        if path := self._checkpoint(phase):
            path.parent.mkdir(parents=True, exist_ok=True)
            state = {"network": network.state_dict(), "step": step, "log": log}
            state["optimiser"] = optimiser.state_dict() if step < phase.steps else {}
            partial = path.with_suffix(".partial")
            with partial.open("wb") as stream:
                torch.save(state, stream)
            partial.replace(path)


def rate_factor(step: int, steps: int, training: TrainingSettings) -> float:
    """Linear warm-up, then constant or a cosine to zero."""
    warm_up = round(training.warm_up * steps)
    if step < warm_up:
        return (step + 1) / warm_up
    if training.schedule == "constant":
        return 1.0
    return 0.5 * (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up)))


def uses_bfloat16(settings: Settings, device: str, shape: tuple[int, ...]) -> bool:
    """By default only where the hardware has it, since emulating it is slower than fp32."""
    precision = settings.training.precision
    if precision == "auto" and len(shape) == 1:
        # A table's products are so small that casting costs more than it saves.
        return False
    if device.startswith("cuda"):
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return precision == "bf16" or (precision == "auto" and native)
    # oneDNN's bf16 convolution gives wrong weight gradients on maps two voxels wide.
    shrinkage = 32 if settings.network.cnn == "resnet34" else 8
    if len(shape) == 4 and min(shape[1:]) <= 2 * shrinkage:
        return False
    native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return precision == "bf16" or (precision == "auto" and native)


def _optimiser(rates: Rates, training: TrainingSettings) -> torch.optim.Optimizer:
    groups = [{"params": list(module.parameters()), "lr": rate} for module, rate in rates]
    if training.optimiser == "sgd":
        return torch.optim.SGD(groups, momentum=0.9, weight_decay=training.weight_decay, fused=True)
    return torch.optim.AdamW(groups, weight_decay=training.weight_decay, fused=True)


def _unfreeze(network: nn.Module, trains: Sequence[nn.Module], frozen_statistics: bool) -> None:
    network.requires_grad_(False).eval()
    for part in trains:
        part.requires_grad_(True).train()
        if frozen_statistics:
            for layer in part.modules():
                if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm3d):
                    layer.eval()


def _descend(
    loss: Tensor,
    optimiser: torch.optim.Optimizer,
    parts: Sequence[list[nn.Parameter]],
    clip: float | None,
) -> None:
    torch.autograd.backward(loss)
    if clip:
        for part in parts:
            nn.utils.clip_grad_norm_(part, clip, foreach=True)
    optimiser.step()
    # A parameter without a gradient is passed over, so momentum and decay leave frozen ones alone.
    optimiser.zero_grad(set_to_none=True)


def _means(recent: dict[str, list[Tensor]], phase: Phase) -> dict[str, float]:
    means = {name: float(torch.stack(values).mean()) for name, values in recent.items()}
    if not all(map(math.isfinite, means.values())):
        raise ModelError(f"Training diverged in {phase.name}. Lower the rates in --config.")
    return means
