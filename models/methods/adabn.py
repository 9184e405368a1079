"""AdaBN (Li et al. 2018): the target's statistics in every BatchNorm layer, and no training."""

from __future__ import annotations

import numpy as np
from torch import nn
from torch.optim.swa_utils import update_bn

from ..batch import Domains
from ..training import Trainer
from .source_only import SourceOnly


class AdaBn(SourceOnly):
    def adapt(self, domains: Domains, trainer: Trainer) -> None:
        target = domains.target
        assert target is not None
        order = np.random.default_rng(trainer.seed).permutation(len(target))
        parts = np.array_split(order, max(1, len(target) // (2 * self.settings.training.batch)))
        batches = (target.inputs(part, trainer.device) for part in parts)
        with trainer.seeded("adabn"):
            update_bn(batches, nn.Sequential(self.standardiser, self.encoder).eval())
