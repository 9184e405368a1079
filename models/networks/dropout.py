"""Dropout that is quick on a CPU, where torch draws a whole random double for every value."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

LEVELS = 2**16


class Dropout(nn.Dropout):
    """Each value gets 16 random bits, so `p` holds to one part in 65,536."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and 1 / LEVELS < self.p < 1 - 1 / LEVELS):
            return super().forward(input)
        words = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(input.numel() // 4 + 1)
        draws = torch.from_numpy(words.view(np.int16))[: input.numel()].view(input.shape)
        kept = draws.ge_(round((self.p - 0.5) * LEVELS))
        return input * kept.to(input.dtype).div_(1 - self.p)
