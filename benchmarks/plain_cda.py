"""CDA's updates as MONAI's and TorchIO's documentation would have one write them, in fp32."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator

import torch
import torchio
from monai.losses import FocalLoss
from monai.networks.blocks import SABlock
from monai.networks.nets import ViT, resnet34
from torch import Tensor, nn
from torch.nn import functional as F

from bids_app.models.methods.cda_losses import discrepancy, pseudo_labels, teaching_loss

BATCH = 4
WEAK = torchio.Compose([torchio.RandomFlip("LR"), torchio.RandomAffine(0.1, 5, isotropic=True)])
STRONG = torchio.Compose(
    [
        torchio.RandomAffine(0.2, 20, 10, isotropic=True),
        torchio.RandomElasticDeformation(5, 7, locked_borders=0),
    ]
)


class VitEncoder(nn.Module):
    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.vit = ViT(1, shape, 8, 256, 512, num_layers=6, num_heads=4, dropout_rate=0.2)
        for block in self.vit.blocks:
            # The paper's six heads of 64, and like it no dropout on the attention weights.
            block.attn = SABlock(384, 6, dropout_rate=0.2, hidden_input_size=256)
            block.attn.drop_weights = nn.Identity()
        self.projection = nn.Linear(256, 512)

    def forward(self, scans: Tensor) -> Tensor:
        return self.projection(self.vit(scans)[0].mean(dim=1))


def stages(source: Tensor, labels: Tensor, target: Tensor) -> Iterator[Callable[[], None]]:
    """One step of each of the three stages. Scans are (scans, 1, R, A, S) at 2 mm."""
    vit = VitEncoder(tuple(source.shape[2:]))
    cnn = resnet34(spatial_dims=3, n_input_channels=1, conv1_t_stride=2, num_classes=512)
    heads = [nn.Sequential(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 2)) for _ in range(2)]
    references, branches = copy.deepcopy(heads), list(zip((vit, cnn), heads, strict=True))
    everything = nn.ModuleList([vit, cnn, *heads])
    optimiser = torch.optim.SGD(everything.parameters(), 1e-4, momentum=0.9, weight_decay=5e-4)
    focal = FocalLoss(to_onehot_y=True, use_softmax=True)

    def views(scans: Tensor, transform: torchio.Transform) -> Tensor:
        affine = torch.diag(torch.tensor([2.0, 2, 2, 1])).numpy()
        return torch.stack(
            [transform(torchio.ScalarImage(tensor=scan, affine=affine)).data for scan in scans]
        )

    def draw(scans: Tensor) -> Tensor:
        return torch.randperm(len(scans))[:BATCH]

    def descend(loss: Tensor) -> None:
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    def first() -> None:
        everything.train()
        chosen = draw(source)
        scans = views(source[chosen], WEAK)
        descend(sum(focal(head(net(scans)), labels[chosen, None]) for net, head in branches))

    def second() -> None:
        everything.eval()
        chosen = draw(source)
        known, unknown = views(source[chosen], WEAK), views(target[draw(target)], WEAK)
        with torch.no_grad():
            features, explored = (vit(known), cnn(known)), vit(unknown)
        supervised = sum(
            focal(head(each), labels[chosen, None])
            for head, each in zip(heads, features, strict=True)
        )
        descend(supervised - discrepancy(*(head(explored) for head in heads)))
        consolidated = cnn.train()(unknown)
        for head in heads:
            head.requires_grad_(False)
        descend(discrepancy(*(head(consolidated) for head in heads)))
        everything.requires_grad_(True)

    def third() -> None:
        scans = target[draw(target)]
        weak, strong = views(scans, WEAK), views(scans, STRONG)
        losses = []
        for teacher, threshold in enumerate((0.5, 0.8)):
            (net, head), (student, its_head) = branches[teacher], branches[1 - teacher]
            with torch.no_grad():
                features = net.eval()(weak)
                answers = (F.softmax(f(features), dim=1) for f in (references[teacher], head))
            taught = pseudo_labels(*answers, 0.1, threshold)
            losses.append(teaching_loss(its_head(student.train()(strong)), *taught))
        descend(sum(losses))

    yield from (first, second, third)
