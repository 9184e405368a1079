"""TVT (Yang et al. 2023): TAT without the graph, and with information maximisation."""

from __future__ import annotations

from torch import Tensor

from ..batch import Batch
from .information import negative_information
from .tat import Tat


class Tvt(Tat):
    uses_graph = False

    def target_terms(self, logits: Tensor, batch: Batch) -> dict[str, tuple[float, Tensor]]:
        weight = self.settings.comparison.weight
        return {
            "information_loss": (0.1 if weight is None else weight, negative_information(logits))
        }
