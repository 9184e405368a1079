"""Self-supervised encoders: a masked autoencoder for the ViT, an autoencoder for the CNN."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .batch import Batch, Domains
from .cohort import Cohort
from .errors import ModelError
from .moments import Moments, Standardiser
from .networks.encoders import CnnEncoder
from .networks.vit import Block, VisionTransformer
from .presets import UNCHANGED_VIEW, changed
from .settings import Settings
from .training import Phase, Trainer, Update

MASKED_SHARE = 0.75
DECODER_DEPTH = 2


class Encoders(nn.Module):
    """What `--init` loads. A matrix has no CNN."""

    def __init__(self, shape: tuple[int, ...], settings: Settings) -> None:
        super().__init__()
        self.vit = VisionTransformer(shape, settings.network)
        self.cnn = CnnEncoder(shape, settings.network) if len(shape) == 4 else None


class Autoencoders(nn.Module):
    """Decoders give a scan's departure from the cohort's mean, so that they start level with it."""

    def __init__(self, shape: tuple[int, ...], settings: Settings) -> None:
        super().__init__()
        self.encoders = Encoders(shape, settings)
        self.standardiser, self.cohort = Standardiser(*shape), Moments(*shape)
        embedding, width = self.encoders.vit.embedding, settings.network.width
        self.places = nn.Parameter(0.02 * torch.randn(embedding.count, width))
        self.blocks = nn.Sequential(*(Block(settings.network) for _ in range(DECODER_DEPTH)))
        self.values = nn.Linear(width, embedding.projection.in_features)
        # Lets each place read what is visible elsewhere without attention having to find it.
        self.mixing = nn.Parameter(torch.zeros(embedding.count, embedding.count))
        self.voxels = self.encoders.cnn and _voxel_decoder(self.encoders.cnn.channels)

    def masked_errors(self, scans: Tensor) -> tuple[Tensor, Tensor]:
        """On the hidden patches: the squared error of the ViT, and that of the mean image."""
        vit = self.encoders.vit
        tokens = vit.tokens(self.standardiser(scans))
        count, width = vit.embedding.count, tokens.shape[-1]
        order = torch.rand(len(scans), count, device=scans.device).argsort(dim=1)
        shown = order[:, : max(1, round((1 - MASKED_SHARE) * count))]
        index = shown[..., None].expand(-1, -1, width)
        visible = torch.cat([tokens[:, :1], tokens[:, 1:].gather(1, index)], dim=1)
        encoded = vit.norm(vit.attend(visible))[:, 1:]
        placed = encoded.new_zeros(len(scans), count, width).scatter(1, index, encoded)
        guess = self.values(self.blocks(placed + self.mixing @ placed + self.places)).float()
        hidden = torch.ones_like(order, dtype=torch.bool).scatter(1, shown, False)
        truth = vit.embedding.patches(scans - self.cohort.mean)[hidden]
        return F.mse_loss(guess[hidden], truth), truth.square().mean()

    def reconstruction_errors(self, scans: Tensor) -> tuple[Tensor, Tensor]:
        """On the image that it sees: the squared error of the CNN, and that of the mean image."""
        assert self.encoders.cnn and self.voxels
        maps = self.voxels(self.encoders.cnn.feature_maps(scans))
        truth = (scans - self.cohort.mean)[:, -1:]
        return F.mse_loss(
            F.interpolate(maps.float(), truth.shape[2:], mode="trilinear"), truth
        ), truth.square().mean()

    def masked_loss(self, batch: Batch) -> Tensor:
        error, baseline = self.masked_errors(batch.target)
        return error / baseline

    def reconstruction_loss(self, batch: Batch) -> Tensor:
        error, baseline = self.reconstruction_errors(batch.target)
        return error / baseline


def pretrain_encoders(
    cohort: Cohort, settings: Settings, trainer: Trainer
) -> tuple[Encoders, dict[str, float]]:
    """Also gives each encoder's error on held-out people, as a share of the mean image's."""
    if cohort.head_count < 4:
        raise ModelError(f"Pretraining needs at least 4 people, and there are {cohort.head_count}.")
    people = np.random.default_rng(trainer.seed).permutation(np.unique(cohort.people))
    held = np.isin(cohort.people, people[: max(1, len(people) // 10)])
    training, held_out = (cohort.subset(np.flatnonzero(side)) for side in (~held, held))
    # The presets' own optimisers are for fine-tuning.
    fresh = {"optimiser": "adamw", "schedule": "cosine", "warm_up": 0.05, "adaptation_rate": 1}
    view = UNCHANGED_VIEW | {"flip": settings.weak.flip}
    settings = changed(settings, {"training": fresh | {"update_batchnorm": True}, "weak": view})
    shape = cohort.store.shape[1:]
    with trainer.seeded("initial weights"):
        network = Autoencoders(shape, settings).to(trainer.device)
    network.cohort.fit(training.chunks())
    if settings.network.standardise:
        network.standardiser.fit(training.chunks())
    tasks = {"ViT": (network.masked_loss, network.masked_errors)}
    if network.voxels:
        tasks["CNN"] = (network.reconstruction_loss, network.reconstruction_errors)
    updates = [Update(loss, [network]) for loss, _ in tasks.values()]
    rates = [(network, 2e-3 if settings.preset == "compact" else 3e-4)]
    phase = Phase("pretraining", settings.training.steps, updates)
    trainer.run(network, rates, phase, Domains(None, training, torch.ones(1)), settings)
    errors = {}
    with trainer.seeded("held out"), torch.no_grad():
        for name, (_, measure) in tasks.items():
            totals = sum(len(x) * torch.stack(measure(x)) for x in held_out.chunks(trainer.device))
            assert isinstance(totals, Tensor)
            errors[name] = round(float(totals[0] / totals[1]), 3)
    return network.encoders, errors


def _voxel_decoder(channels: int) -> nn.Sequential:
    """Sixteen times the size of the encoder's last maps."""
    return nn.Sequential(
        nn.ConvTranspose3d(channels, 64, 2, 2), nn.BatchNorm3d(64), nn.ReLU(),
        nn.Conv3d(64, 64, 3, padding=1), nn.BatchNorm3d(64), nn.ReLU(),
        nn.ConvTranspose3d(64, 32, 2, 2), nn.BatchNorm3d(32), nn.ReLU(),
        nn.ConvTranspose3d(32, 1, 4, 4),
    )  # fmt: skip
