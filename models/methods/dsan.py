"""DSAN (Zhu et al. 2021): maximum mean discrepancy within each class."""

from __future__ import annotations

from torch import Tensor
from torch.nn import functional as F

from ..batch import Batch
from ..networks.heads import reversal_ramp
from .dan import gaussian_kernels, weighted_mmd
from .source_only import Activations, TransferLossMethod


def local_mmd(source: Tensor, labels: Tensor, target: Tensor, probabilities: Tensor) -> Tensor:
    """Averaged over the classes that both batches have. Target weights are soft and detached."""
    classes = probabilities.shape[1]
    members = F.one_hot(labels, classes).float()
    shared = members.any(dim=0) & F.one_hot(probabilities.argmax(dim=1), classes).any(dim=0)
    weights = [F.normalize(side, p=1, dim=0) for side in (members, probabilities.detach())]
    by_class = weighted_mmd(gaussian_kernels(source, target), *weights)
    return (by_class * shared).sum() / shared.sum().clamp(min=1)


class Dsan(TransferLossMethod):
    default_weight = 0.5

    def transfer_loss(self, source: Activations, target: Activations, batch: Batch) -> Tensor:
        probabilities = target.logits.softmax(dim=1)
        distance = local_mmd(source.features, batch.labels, target.features, probabilities)
        return reversal_ramp(batch.progress) * distance
