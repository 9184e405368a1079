"""Dropout that is quick on a CPU, where torch draws a whole random double for every value."""

from __future__ import annotations

import torch
from torch import Tensor, nn

LEVELS = 2**16


class Dropout(nn.Dropout):
    """Each value gets 16 random bits, so `p` holds to one part in 65,536."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and 1 / LEVELS < self.p < 1 - 1 / LEVELS):
            return super().forward(input)
        words = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: input.numel()].view(input.shape)
        kept = draws.ge_(round((self.p - 0.5) * LEVELS))
        return input * kept.to(input.dtype).div_(1 - self.p)
