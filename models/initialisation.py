"""Starting encoders from ImageNet weights, or from the `pretrain` level's."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .errors import ModelError
from .networks.encoders import CnnEncoder
from .networks.vit import VisionTransformer
from .storage import WEIGHTS, download
from .weights import read_weights

log = logging.getLogger(__name__)


def load_imagenet(vit: VisionTransformer, source: str) -> int:
    """Copy a timm ViT's layers, class token and positions. Its RGB patch embedding is no use."""
    folder = Path(source) if Path(source).is_dir() else download(source, [WEIGHTS])
    weights = read_weights(folder / WEIGHTS)
    positions = weights.get("pos_embed")
    if positions is not None and positions.shape[-1] == vit.pos_embed.shape[-1]:
        weights["pos_embed"] = _resized_positions(positions, vit.embedding.grid)
    return _report(_load_matching(vit, weights), source)


def load_pretrained(method: nn.Module, folder: Path) -> int:
    """Copy the encoders that `pretrain` wrote into each encoder of their kind."""
    weights = read_weights(folder / WEIGHTS)
    matched = 0
    for module in method.modules():
        if isinstance(module, VisionTransformer):
            matched += _load_matching(module, weights, "vit.")
        elif isinstance(module, CnnEncoder):
            matched += _load_matching(module.cnn, weights, "cnn.cnn.")
    return _report(matched, str(folder))


def _load_matching(module: nn.Module, weights: Mapping[str, Tensor], prefix: str = "") -> int:
    matching = {
        name: weights[prefix + name]
        for name, own in module.state_dict().items()
        if own.ndim and prefix + name in weights and weights[prefix + name].shape == own.shape
    }
    module.load_state_dict(matching, strict=False)
    return len(matching)


def _report(matched: int, source: str) -> int:
    if not matched:
        raise ModelError(
            f"No tensor of {source} fits this network. Use the preset and input it was made for."
        )
    log.info("Loaded %d tensors from %s.", matched, source)
    return matched


def _resized_positions(positions: Tensor, grid: tuple[int, ...]) -> Tensor:
    """Interpolate a square of positions over the first two axes, and repeat it along a third."""
    side = math.isqrt(positions.shape[1] - 1)
    square = positions[0, 1:].T.reshape(1, -1, side, side)
    plane = F.interpolate(square, grid[:2], mode="bilinear", align_corners=True)[0].flatten(1).T
    return torch.cat([positions[0, :1], plane.repeat_interleave(math.prod(grid[2:]), dim=0)])[None]
