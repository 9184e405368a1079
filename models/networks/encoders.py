"""Encoders: (scans, *shape) in, (scans, `features`) out."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from ..settings import NetworkSettings
from .vit import VisionTransformer


class VitEncoder(nn.Module):
    """The mean of a ViT's tokens."""

    def __init__(self, shape: tuple[int, ...], settings: NetworkSettings) -> None:
        super().__init__()
        self.vit = VisionTransformer(shape, settings)
        self.projection = nn.Linear(settings.width, settings.features)

    def forward(self, inputs: Tensor) -> Tensor:
        features: Tensor = self.projection(self.vit.norm(self.vit(inputs).mean(dim=1)))
        return features


class CnnEncoder(nn.Module):
    """MONAI's ResNet-34 or a six-layer CNN, on a scan's last image, averaged over space."""

    def __init__(self, shape: tuple[int, ...], settings: NetworkSettings) -> None:
        super().__init__()
        self.stride = 32 if settings.cnn == "resnet34" else 16
        if settings.cnn == "resnet34":
            self.cnn, self.channels, self.dropout = _resnet34(), 512, nn.Dropout(0)
        else:
            self.cnn, self.channels = _small_cnn(settings.channels), 8 * settings.channels
            self.dropout = nn.Dropout(0.3)
        self.projection = nn.Linear(self.channels, settings.features)
        self.cnn.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, inputs: Tensor) -> Tensor:
        pooled = self.feature_maps(inputs).mean(dim=(2, 3, 4))
        features: Tensor = self.projection(self.dropout(pooled))
        return features

    def feature_maps(self, inputs: Tensor) -> Tensor:
        maps: Tensor = self.cnn(inputs[:, -1:].contiguous(memory_format=torch.channels_last_3d))
        return maps


def mlp_encoder(shape: tuple[int, ...], settings: NetworkSettings) -> nn.Module:
    """For connectomes and tables, whose neighbouring values are unrelated."""
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(math.prod(shape), settings.features),
        nn.BatchNorm1d(settings.features),
        nn.ReLU(),
        nn.Linear(settings.features, settings.features),
    )


def _resnet34() -> nn.Sequential:
    from monai.networks.nets.resnet import resnet34

    # The paper's figure has a stem of stride 2. MONAI's default of 1 costs 7.5 times as much.
    net = resnet34(spatial_dims=3, n_input_channels=1, conv1_t_stride=2, feed_forward=False)
    stages = (net.layer1, net.layer2, net.layer3, net.layer4)
    return nn.Sequential(net.conv1, net.bn1, net.act, net.maxpool, *stages)


def _small_cnn(width: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    widths = [1, *(factor * width for factor in (1, 2, 2, 4, 4, 8))]
    for before, after, stride in zip(widths, widths[1:], (2, 2, 1, 2, 1, 2), strict=False):
        convolution = nn.Conv3d(before, after, 3, stride, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm3d(after), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)
