import copy
import math
from collections import defaultdict

import pytest
import torch
from monai.losses import FocalLoss
from scipy.spatial.distance import jensenshannon

from bids_app.models.batch import Batch, Domains
from bids_app.models.description import Description, InputSpec
from bids_app.models.fitting import new_model, train_model
from bids_app.models.grid import volume_shape
from bids_app.models.methods import cda_losses as eq
from bids_app.models.metrics import headline
from bids_app.models.presets import UNCHANGED_VIEW, changed, preset_settings
from bids_app.models.training import Phase, Trainer
from tests.datasets import cohort, description

EVEN = torch.tensor([0.5, 0.5])
AS_PUBLISHED = {"cda": {"interleave": False, "shared_classifiers": False, "debias": False}}
NETWORK_ONLY = {"extras": {"align_site": False, "linear_member": False}}


def logits(*rows):
    return torch.tensor(rows).log()


def test_eq_1_focal_loss():
    loss = eq.focal_loss(
        logits([0.8, 0.2], [0.4, 0.6]), torch.tensor([0, 0]), torch.tensor([0.5, 9]), 2
    )
    assert float(loss) == pytest.approx(0.5 * (0.04 * 0.223144 + 0.36 * 0.916291) / 2, rel=1e-5)


def test_eq_1_agrees_with_monai():
    scores, labels = torch.randn(9, 3, generator=torch.manual_seed(0)), torch.arange(9) % 3
    theirs = FocalLoss(use_softmax=True, to_onehot_y=True, reduction="sum")(
        scores[..., None], labels[:, None, None]
    )
    assert float(eq.focal_loss(scores, labels, torch.ones(3), 2)) == pytest.approx(
        float(theirs) / 9, rel=1e-5
    )


def test_eq_2_discrepancy():
    assert float(eq.discrepancy(logits([0.7, 0.2, 0.1]), logits([0.1, 0.5, 0.4]))) == pytest.approx(
        0.4
    )


def test_eq_5_jensen_shannon():
    first, second = torch.tensor([[1.0, 0], [0.7, 0.3]]), torch.tensor([[0.0, 1], [0.4, 0.6]])
    expected = [math.log(2), jensenshannon([0.7, 0.3], [0.4, 0.6]) ** 2]
    assert eq.jensen_shannon(first, second).tolist() == pytest.approx(expected, rel=1e-5)


def test_eq_6_labels_pass_both_the_gate_and_the_threshold():
    reference = torch.tensor([[0.9, 0.1], [0.7, 0.3], [1.0, 0.0]])
    current = torch.tensor([[0.8, 0.2], [0.7, 0.3], [0.65, 0.35]])
    labels, accepted = eq.pseudo_labels(reference, current, jsd_limit=0.1, threshold=0.8)
    assert labels[:, 0].tolist() == pytest.approx([0.85, 0.7, 0.825])
    assert accepted.tolist() == [True, False, False]


def test_eqs_7_and_8_divide_by_the_whole_batch():
    labels = torch.tensor([[0.9, 0.1], [0.0, 1.0]])
    loss = eq.teaching_loss(logits([0.5, 0.5], [0.99, 0.01]), labels, torch.tensor([True, False]))
    assert float(loss) == pytest.approx(math.log(2) / 2)


@pytest.fixture(scope="module")
def published():
    described = description("cda", "t1w", AS_PUBLISHED, {"cda": {"cnn_threshold": 0.5}}, steps=10)
    source = cohort(described, 20, 0)
    return train_model(described, source, Trainer()).method, Domains(
        source, cohort(described, 8, 1).unlabelled(), EVEN
    )


def test_eqs_3_and_4_use_the_encoders_that_the_paper_names(published):
    cda, domains = published
    batch = Batch(domains, cda.settings, "cpu", 0, defaultdict(list))
    vit = cda.vit.encoder(cda.standardiser(batch.still_target))
    cnn = cda.cnn.encoder(batch.target)
    apart = [eq.discrepancy(cda.vit.classifier(f), cda.cnn.classifier(f)) for f in (vit, cnn)]
    on_source = [cda.vit.classifier(cda.vit.encoder(cda.standardiser(batch.still_source))),
                 cda.cnn.classifier(cda.cnn.encoder(batch.source))]  # fmt: skip
    focal = sum(eq.focal_loss(each, batch.labels, torch.ones(2), 2) for each in on_source)
    assert float(cda.exploration_loss(batch)) == pytest.approx(float(focal - apart[0]), abs=1e-6)
    assert float(cda.consolidation_loss(batch)) == pytest.approx(float(apart[1]), abs=1e-6)


BOTH = {"vit.encoder", "vit.classifier", "cnn.encoder", "cnn.classifier"}


@pytest.mark.parametrize(
    ("change", "phase", "update", "expected"),
    [
        ({}, "stage 1", 0, BOTH),
        ({}, "stage 2", 0, {"vit.classifier", "cnn.classifier"}),
        ({}, "stage 2", 1, {"cnn.encoder"}),
        ({}, "stage 3", 0, BOTH),
        ({"explorer": "cnn"}, "stage 2", 1, {"vit.encoder"}),
        ({"teachers": ("vit",)}, "stage 3", 0, {"cnn.encoder", "cnn.classifier"}),
        ({"teachers": ("cnn",)}, "stage 3", 0, {"vit.encoder", "vit.classifier"}),
    ],
)
def test_a_phase_changes_only_what_the_paper_says(published, change, phase, update, expected):
    cda, domains = copy.deepcopy(published[0]), published[1]
    settings = changed(cda.settings, {"cda": change, "training": {"update_batchnorm": True}})
    cda.cda = settings.cda
    phases = {each.name: each for each in cda.source_phases() + cda.adaptation_phases(domains)}
    before = copy.deepcopy(cda.state_dict())
    Trainer().run(
        cda, cda.rates(), Phase(phase, 2, [phases[phase].updates[update]]), domains, settings
    )
    moved = (
        name for name, value in cda.state_dict().items() if not torch.equal(value, before[name])
    )
    assert {".".join(name.split(".")[:2]) for name in moved} == expected


def test_the_reference_classifiers_are_stage_1s(published):
    cda, domains = copy.deepcopy(published[0]), published[1]
    first = cda.cnn.classifier[0].weight.clone()
    trainer = Trainer()
    cda.adapt(domains, trainer)
    assert torch.equal(cda.cnn.reference[0].weight, first)
    assert not torch.equal(cda.cnn.classifier[0].weight, first)
    assert {"vit_accepted", "cnn_accepted", "share_0", "collaboration_loss"} <= trainer.history[
        -1
    ].keys()


def test_stages_2_and_3_win_back_half_of_a_planted_shift_with_batchnorm_frozen():
    described = description(
        "cda", "t1w", NETWORK_ONLY, {"training": {"source_share": 0.5}}, steps=240
    )
    source = cohort(described, 40, 0, signal=0.6)
    clean, shifted = (cohort(described, 60, 1, signal=0.6, shift=shift) for shift in (0, 0.6))
    model = train_model(described, source, Trainer())

    def accuracy(site):
        return headline(site.labels, model.predict(site).probabilities)[1]

    best, hurt = accuracy(clean), accuracy(shifted)
    statistics = {
        name: value.clone() for name, value in model.state_dict().items() if "running" in name
    }
    model.method.adapt(Domains(source, shifted.unlabelled(), EVEN), Trainer())
    assert statistics and all(
        torch.equal(model.state_dict()[name], statistics[name]) for name in statistics
    )
    assert best - hurt > 0.2
    assert accuracy(shifted) - hurt >= (best - hurt) / 2


def test_the_paper_preset_takes_real_steps_at_full_size():
    settings = changed(
        preset_settings("paper", "cda", "t1w"),
        {"training": {"steps": 3, "source_share": 0.3, "batch": 2}},
    )
    spec = InputSpec(kind="t1w", shape=volume_shape(settings.grid), landmarks=range(13))
    described = Description(
        method="cda", label="group", classes=("a", "b"), input=spec, settings=settings
    )
    assert spec.shape == (1, 88, 104, 88)
    trainer, source = Trainer(), cohort(described, 2, 0)
    cda = new_model(described, trainer).method
    assert sum(p.numel() for p in cda.cnn.encoder.cnn.parameters()) == pytest.approx(
        63.5e6, rel=0.01
    )
    assert cda.patch_embedding().count == 1573
    start = cda.cnn.encoder.cnn[0].weight.detach().clone()
    cda.fit(source, trainer)
    cda.adapt(Domains(source, source.unlabelled(), EVEN), trainer)
    assert [row["phase"] for row in trainer.history] == ["stage 1", "stage 2", "stage 3"]
    assert not torch.equal(cda.cnn.encoder.cnn[0].weight, start)


def test_the_paper_preset_overfits_a_small_cohort_at_reduced_size():
    settings = changed(
        preset_settings("paper", "cda", "t1w"),
        {"grid": {"spacing_mm": 5, "box_mm": (160, 160, 160)}, "weak": UNCHANGED_VIEW},
        {"training": {"steps": 40, "source_share": 1, "vit_rate": 2e-3}},
    )
    spec = InputSpec(kind="t1w", shape=volume_shape(settings.grid), landmarks=range(13))
    described = Description(
        method="cda", label="group", classes=("a", "b"), input=spec, settings=settings
    )
    noise = cohort(described, 4, 0, signal=0)
    model = train_model(described, noise, Trainer())
    assert model.predict(noise).probabilities.argmax(axis=1).tolist() == noise.labels.tolist()
