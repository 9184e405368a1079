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
from .moments import Standardiser
from .networks.encoders import CnnEncoder
from .networks.vit import Block, PatchEmbedding, VisionTransformer, over_blocks
from .presets import UNCHANGED_VIEW, changed
from .settings import NetworkSettings, Settings
from .training import Phase, Trainer, Update

MASKED_SHARE = 0.75
DECODER_CHANNELS = 128
# Of each value's SD: the unit of the decoders' outputs, so that they learn alike at any scale.
OUTPUT_SHARE = 0.3
# The CNN's decoder normalises over a batch.
LEAST_BATCH = 8


class Encoders(nn.Module):
    """What `--init` loads. A matrix has no CNN."""

    def __init__(self, shape: tuple[int, ...], settings: Settings) -> None:
        super().__init__()
        self.vit = VisionTransformer(shape, settings.network)
        self.cnn = CnnEncoder(shape, settings.network) if len(shape) == 4 else None


class PatchDecoder(nn.Module):
    """The encoder's tokens, (scans, patches, width) with zeros for those it skipped, to values."""

    def __init__(self, embedding: PatchEmbedding, settings: NetworkSettings) -> None:
        super().__init__()
        self.places = nn.Parameter(0.02 * torch.randn(embedding.count, settings.width))
        self.block = Block(settings)
        self.values = nn.Linear(settings.width, embedding.projection.in_features, bias=False)
        nn.init.zeros_(self.values.weight)

    def forward(self, placed: Tensor) -> Tensor:
        values: Tensor = self.values(self.block(placed + self.places))
        return values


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


def draw_mask(scans: Tensor, side: int) -> Tensor:
    """True for the values to hide, in cubes or squares of `side`, alike in a scan's images."""
    shape = scans.shape[-3:] if scans.ndim == 5 else scans.shape[-2:]
    draws = torch.rand(len(scans), *(math.ceil(size / side) for size in shape), device=scans.device)
    if scans.ndim == 3:
        # An edge that showed on the other side of the diagonal would not be hidden.
        draws = draws.triu() + draws.triu(1).mT
    draws = over_blocks(draws, side, shape)
    return (draws[:, None].expand_as(scans) if scans.ndim == 5 else draws) < MASKED_SHARE


class Autoencoders(nn.Module):
    """Decoders give a scan's departure from the cohort's mean, so that they start level with it."""

    def __init__(self, shape: tuple[int, ...], settings: Settings) -> None:
        super().__init__()
        self.encoders = Encoders(shape, settings)
        self.cohort, self.standardises = Standardiser(*shape), settings.network.standardise
        embedding = self.encoders.vit.embedding
        self.patches = PatchDecoder(embedding, settings.network)
        self.voxels = self.encoders.cnn and VoxelDecoder(self.encoders.cnn, shape[1:])
        # A compact patch is so large and so detailed that the others tell almost nothing of it.
        self.mask_side = 1 if settings.preset == "compact" else embedding.patch

    def masked_errors(self, scans: Tensor) -> tuple[Tensor, Tensor]:
        """On the hidden values: the squared error of the ViT, and that of the mean image."""
        vit, hidden = self.encoders.vit, draw_mask(scans, self.mask_side)
        patches = vit.embedding.patches
        visible = torch.where(hidden, self.cohort.mean, scans)
        tokens = vit.tokens(self.cohort(visible) if self.standardises else visible)
        # The encoder takes only the patches that show something.
        shows = patches(~hidden).any(dim=2)
        shown = shows.byte().topk(int(shows.sum(dim=1).max())).indices
        index = shown[..., None].expand(-1, -1, tokens.shape[-1])
        encoded = vit.attend(torch.cat([tokens[:, :1], tokens[:, 1:].gather(1, index)], dim=1))
        placed = torch.zeros_like(tokens[:, 1:]).scatter(1, index, vit.norm(encoded)[:, 1:])
        guess = OUTPUT_SHARE * patches(self.cohort.scale[None]) * self.patches(placed)
        truth, counted = patches(scans - self.cohort.mean), patches(hidden)
        return ((guess - truth).square() * counted).mean(), (truth.square() * counted).mean()

    def reconstruction_errors(self, scans: Tensor) -> tuple[Tensor, Tensor]:
        """On the image that it sees: the squared error of the CNN, and that of the mean image."""
        assert self.encoders.cnn and self.voxels
        maps = self.encoders.cnn.feature_maps(scans)
        guess = OUTPUT_SHARE * self.cohort.scale[-1].mean() * self.voxels(maps)
        truth = (scans - self.cohort.mean)[:, -1:]
        return F.mse_loss(guess, truth), truth.square().mean()

    def masked_loss(self, batch: Batch) -> Tensor:
        error, baseline = self.masked_errors(batch.still_target)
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
    fresh |= {"update_batchnorm": True, "batch": max(LEAST_BATCH, settings.training.batch)}
    # Mirror images double the CNN's data. The ViT would learn only to tell which side is which.
    views = {"weak": UNCHANGED_VIEW | {"flip": settings.weak.flip}, "still": UNCHANGED_VIEW}
    settings = changed(settings, {"training": fresh, **views})
    shape = cohort.store.shape[1:]
    with trainer.seeded("initial weights"):
        network = Autoencoders(shape, settings).to(trainer.device)
    network.cohort.fit(training.chunks())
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
