"""A vision transformer over the patches of a volume or of a matrix."""

from __future__ import annotations

import math
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..settings import NetworkSettings
from .dropout import Dropout

# Past this, torch's fused bf16 attention is several times slower on a CPU than matrix products.
MOST_FUSED_TOKENS = 256


class PatchEmbedding(nn.Module):
    """Cubes of a volume or squares of a matrix as tokens. Inputs are padded, never cropped."""

    def __init__(self, shape: tuple[int, ...], settings: NetworkSettings) -> None:
        super().__init__()
        # A volume is (images, R, A, S), and a matrix is one image.
        self.images, self.shape = (shape[0], shape[1:]) if len(shape) == 4 else (1, shape)
        self.patch = settings.patch or math.ceil(max(self.shape) / settings.patches_per_side)
        self.grid = tuple(math.ceil(size / self.patch) for size in self.shape)
        self.count = math.prod(self.grid)
        self.projection = nn.Linear(self.images * self.patch ** len(self.shape), settings.width)

    def forward(self, inputs: Tensor) -> Tensor:
        """(scans, *shape) to (scans, patches, width)."""
        tokens: Tensor = self.projection(self.patches(inputs))
        return tokens

    def patches(self, inputs: Tensor) -> Tensor:
        """(scans, *shape) to (scans, patches, values), with patches in row-major order."""
        padding = [side for size in self.shape[::-1] for side in (0, -size % self.patch)]
        blocks = F.pad(inputs, padding) if any(padding) else inputs
        if inputs.ndim == 5:
            blocks = blocks.movedim(1, -1)
        for axis in range(1, 1 + len(self.shape)):
            blocks = blocks.unfold(axis, self.patch, self.patch)
        return blocks.reshape(len(inputs), self.count, -1)

    def spread(self, scores: Tensor) -> Tensor:
        """(scans, patches) to one image or matrix a scan: each score wherever its patch lies."""
        return over_blocks(scores.unflatten(1, self.grid), self.patch, self.shape)


def over_blocks(values: Tensor, side: int, shape: tuple[int, ...]) -> Tensor:
    """(scans, *blocks) to (scans, *shape): each value over its cube or square of `side`."""
    for axis, size in enumerate(shape, start=1):
        values = values.repeat_interleave(side, axis).narrow(axis, 0, size)
    return values


class Block(nn.Module):
    """A pre-norm transformer layer. Its parameter names are timm's."""

    def __init__(self, settings: NetworkSettings) -> None:
        super().__init__()
        width, inner = settings.width, settings.heads * settings.head_width
        self.heads = settings.heads
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.attn = nn.ModuleDict(
            {"qkv": nn.Linear(width, 3 * inner, settings.qkv_bias), "proj": nn.Linear(inner, width)}
        )
        self.mlp = nn.ModuleDict(
            {"fc1": nn.Linear(width, settings.mlp), "fc2": nn.Linear(settings.mlp, width)}
        )
        self.dropout = Dropout(settings.dropout)

    def forward(self, tokens: Tensor, graph: Tensor | None = None) -> Tensor:
        query, key, value = self.project(tokens)
        if graph is None:
            return self.finish(tokens, attention(query, key, value))
        return self.finish(tokens, graph_guided_attention(query, key, value, graph))

    def project(self, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Queries, keys and values, each (scans, heads, tokens, head width)."""
        packed = self.attn["qkv"](self.norm1(tokens)).unflatten(2, (3, self.heads, -1))
        query, key, value = packed.permute(2, 0, 3, 1, 4)
        return query, key, value

    def finish(self, tokens: Tensor, attended: Tensor) -> Tensor:
        """TAT Eqs. 5, 6 and 8: join the heads, then the two residual steps."""
        tokens = tokens + self.dropout(self.attn["proj"](attended.transpose(1, 2).flatten(2)))
        hidden = self.dropout(F.gelu(self.mlp["fc1"](self.norm2(tokens))))
        return torch.add(tokens, self.dropout(self.mlp["fc2"](hidden)))


def attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Each is (scans, heads, tokens, head width)."""
    if query.is_cpu and query.dtype == torch.bfloat16 and key.shape[2] > MOST_FUSED_TOKENS:
        scans = zip(query / math.sqrt(query.shape[-1]), key, value, strict=True)
        return torch.stack([torch.softmax(q @ k.mT, dim=-1) @ v for q, k, v in scans])
    return F.scaled_dot_product_attention(query, key, value)


def graph_guided_attention(query: Tensor, key: Tensor, value: Tensor, graph: Tensor) -> Tensor:
    """TAT Eq. 7: attention whose logits are scaled by a (tokens, tokens) graph."""
    scale = (graph / math.sqrt(query.shape[-1])).to(query.dtype)
    return torch.softmax((query @ key.mT).mul_(scale), dim=-1) @ value


class VisionTransformer(nn.Module):
    """Token 0 is the class token."""

    def __init__(self, shape: tuple[int, ...], settings: NetworkSettings) -> None:
        super().__init__()
        self.embedding = PatchEmbedding(shape, settings)
        patches, width = self.embedding.count, settings.width
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, patches + 1, width))
        # Registered scans mean something different at each place, which one shared projection
        # cannot express and a few hundred scans cannot teach attention.
        self.gain = nn.Parameter(torch.zeros(patches, width)) if settings.position_gain else None
        self.dropout = Dropout(settings.embedding_dropout)
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.depth))
        self.norm = nn.LayerNorm(width, 1e-6)

    def forward(self, inputs: Tensor) -> Tensor:
        """(scans, *shape) to the last layer's (scans, 1 + patches, width), not yet normalised."""
        return self.attend(self.tokens(inputs))

    @property
    def last(self) -> Block:
        return cast(Block, self.blocks[-1])

    def tokens(self, inputs: Tensor) -> Tensor:
        patches = self.embedding(inputs)
        if self.gain is not None:
            patches = patches * (0.1 + 10 * self.gain)
        tokens = torch.cat([self.cls_token.expand(len(inputs), -1, -1), patches], dim=1)
        dropped: Tensor = self.dropout(tokens + self.pos_embed)
        return dropped

    def attend(
        self, tokens: Tensor, layers: slice = slice(None), graph: Tensor | None = None
    ) -> Tensor:
        for block in list(self.blocks)[layers]:
            tokens = block(tokens, graph)
        return tokens
