"""Self-supervised encoders: a masked autoencoder for the ViT, an autoencoder for the CNN."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .batch import Batch, Domains
from .cohort import Cohort
from .errors import ModelError
from .moments import Moments, Standardiser
from .networks.encoders import CnnEncoder
from .networks.vit import Block, PatchEmbedding, VisionTransformer
from .presets import UNCHANGED_VIEW, changed
from .settings import NetworkSettings, Settings
from .training import Phase, Trainer, Update

MASKED_SHARE = 0.75
MODES = 32
DECODER_CHANNELS = 128
OUTPUT_SHARE = 0.5
# The decoders normalise over a batch.
LEAST_BATCH = 8


class Encoders(nn.Module):
    """What `--init` loads. A matrix has no CNN."""

    def __init__(self, shape: tuple[int, ...], settings: Settings) -> None:
        super().__init__()
        self.vit = VisionTransformer(shape, settings.network)
        self.cnn = CnnEncoder(shape, settings.network) if len(shape) == 4 else None


class PatchDecoder(nn.Module):
    """The visible patches' tokens, (scans, patches, width) with zeros between, to every patch.

    Registered brains differ in a few ways that span the head, such as atrophy or a scanner's
    contrast. So a patch is its own token's guess plus a mix of learned whole-scan modes.
    """

    def __init__(self, embedding: PatchEmbedding, settings: NetworkSettings) -> None:
        super().__init__()
        values = embedding.projection.in_features
        self.places = nn.Parameter(0.02 * torch.randn(embedding.count, settings.width))
        # Lets each place read what is visible elsewhere without attention having to find it.
        self.spread = nn.Parameter(torch.zeros(embedding.count, embedding.count))
        self.block = Block(settings)
        self.own = nn.Linear(settings.width, values, bias=False)
        nn.init.zeros_(self.own.weight)
        self.mix = nn.Sequential(nn.Linear(settings.width, MODES), nn.BatchNorm1d(MODES))
        self.modes = nn.Parameter(torch.zeros(MODES, embedding.count * values))

    def forward(self, placed: Tensor) -> Tensor:
        tokens = self.block(placed + self.spread @ placed + self.places)
        own: Tensor = self.own(tokens)
        shared: Tensor = self.mix(tokens.mean(dim=1)) @ self.modes
        return own + shared.view_as(own)


class VoxelDecoder(nn.Module):
    """A CNN's last maps to the image. Each cell writes the cube that it was taken from."""

    def __init__(self, encoder: CnnEncoder, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape, self.side = shape, encoder.stride // 2
        cells = math.prod(math.ceil(size / encoder.stride) for size in shape)
        # Takes out what every brain has at each place, which a convolution cannot.
        self.centring = nn.BatchNorm1d(encoder.channels * cells, affine=False)
        self.layers = nn.Sequential(
            nn.ConvTranspose3d(encoder.channels, DECODER_CHANNELS, 2, 2),
            nn.BatchNorm3d(DECODER_CHANNELS),
            nn.GELU(),
            nn.Conv3d(DECODER_CHANNELS, self.side**3, 3, padding=1),
        )

    def forward(self, maps: Tensor) -> Tensor:
        cubes = self.layers(self.centring(maps.flatten(1)).view(maps.shape))
        image = cubes.unflatten(1, [self.side] * 3).permute(0, 4, 1, 5, 2, 6, 3)
        whole: Tensor = image.reshape(len(maps), 1, *(self.side * n for n in cubes.shape[2:]))
        return whole[:, :, : self.shape[0], : self.shape[1], : self.shape[2]]


class Autoencoders(nn.Module):
    """Decoders give a scan's departure from the cohort's mean, so that they start level with it."""

    def __init__(self, shape: tuple[int, ...], settings: Settings) -> None:
        super().__init__()
        self.encoders = Encoders(shape, settings)
        self.standardiser, self.cohort = Standardiser(*shape), Moments(*shape)
        self.patches = PatchDecoder(self.encoders.vit.embedding, settings.network)
        self.voxels = self.encoders.cnn and VoxelDecoder(self.encoders.cnn, shape[1:])

    @property
    def unit(self) -> Tensor:
        """Of the decoders' outputs, so that they learn alike at any scale of input."""
        return OUTPUT_SHARE * self.cohort.sd.square().mean().sqrt()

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
        guess = self.unit * self.patches(placed).float()
        hidden = torch.ones_like(order, dtype=torch.bool).scatter(1, shown, False)
        truth = vit.embedding.patches(scans - self.cohort.mean)[hidden]
        return F.mse_loss(guess[hidden], truth), truth.square().mean()

    def reconstruction_errors(self, scans: Tensor) -> tuple[Tensor, Tensor]:
        """On the image that it sees: the squared error of the CNN, and that of the mean image."""
        assert self.encoders.cnn and self.voxels
        guess = self.unit * self.voxels(self.encoders.cnn.feature_maps(scans)).float()
        truth = (scans - self.cohort.mean)[:, -1:]
        return F.mse_loss(guess, truth), truth.square().mean()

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
    fresh |= {"update_batchnorm": True, "batch": max(LEAST_BATCH, settings.training.batch)}
    settings = changed(settings, {"training": fresh, "weak": view})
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
    rates = [(network, 5e-3 if settings.preset == "compact" else 3e-4)]
    phase = Phase("pretraining", settings.training.steps, updates)
    trainer.run(network, rates, phase, Domains(None, training, torch.ones(1)), settings)
    errors = {}
    with trainer.seeded("held out"), torch.no_grad():
        for name, (_, measure) in tasks.items():
            totals = sum(len(x) * torch.stack(measure(x)) for x in held_out.chunks(trainer.device))
            assert isinstance(totals, Tensor)
            errors[name] = round(float(totals[0] / totals[1]), 3)
    return network.encoders, errors
