"""Each comparison method's defining part, against a worked value or another implementation."""

import copy
import math
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
import scipy.io
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler, scale

from bids_app.models.batch import Batch, Domains
from bids_app.models.cohort import Cohort
from bids_app.models.fitting import train_model
from bids_app.models.methods import bnm, daan, dan, deepcoral, dsan, information, shot, ssrt
from bids_app.models.methods.registry import method_class
from bids_app.models.presets import changed
from bids_app.models.settings import Settings
from bids_app.models.training import Trainer
from tests.datasets import cohort, description

EVEN = torch.tensor([0.5, 0.5])
A, B = torch.randn(2, 12, 5, generator=torch.manual_seed(0)) * torch.tensor([1, 2.0]).view(2, 1, 1)


def fitted(name, kind="features", *changes, shift=1.5, steps=60):
    described = description(name, kind, *changes, steps=steps)
    source, target = cohort(described, 38, 0), cohort(described, 40, 1, shift=shift)
    return train_model(described, source, Trainer()).method, Domains(
        source, target.unlabelled(), EVEN
    )


def shallow(name, source, labels, target, settings=None):
    method = method_class(name)(source.shape[1:], labels.max() + 1, settings or Settings())
    method.fit(Cohort.of(source).labelled(labels), Trainer())
    method.adapt(Domains(None, Cohort.of(target), EVEN), Trainer())
    return method


JDA = {
    "C-A": 44.78, "C-W": 41.69, "C-D": 45.22, "A-C": 39.36, "A-W": 37.97, "A-D": 39.49,
    "W-C": 31.17, "W-A": 32.78, "W-D": 89.17, "D-C": 31.52, "D-A": 33.09, "D-W": 89.49,
}  # fmt: skip


@pytest.mark.parametrize("task", JDA)
def test_jda_reproduces_office_caltech10(data, task):
    def domain(letter):
        name = {"A": "amazon", "C": "Caltech10", "D": "dslr", "W": "webcam"}[letter]
        content = scipy.io.loadmat(data / f"features/office-caltech10/{name}_SURF_L10.mat")
        return scale(content["fts"] / content["fts"].sum(axis=1, keepdims=True)), content[
            "labels"
        ].ravel() - 1

    (source, labels), (target, truth) = map(domain, task.split("-"))
    settings = changed(
        Settings(), {"comparison": {"components": 100}, "network": {"standardise": False}}
    )
    guesses = (
        shallow("jda", source, labels, target, settings)
        .predict(torch.tensor(target))
        .logits.argmax(1)
    )
    assert 100 * (guesses.numpy() == truth).mean() == pytest.approx(JDA[task], abs=0.006)


@pytest.mark.parametrize("name", ["tca", "jda", "sca"])
def test_a_subspace_closes_the_gap_between_the_sites_means(name):
    random = np.random.default_rng(0)
    source, target = random.normal(size=(2, 60, 20))
    target[:, :3] += 2
    labels = np.arange(60) % 2

    def gap(regularisation):
        settings = changed(
            Settings(), {"comparison": {"components": 5, "regularisation": regularisation}}
        )
        method = shallow(name, source, labels, target, settings)
        rows = method.embed(method.kernel(method.rows), method.projection)
        return abs((rows[:60].mean(0) - rows[60:].mean(0)) / rows.std(0)).max()

    weak, strong = (1e-6, 1e6) if name == "sca" else (1e6, 1e-3)
    assert gap(strong) < 0.1 < 0.3 < gap(weak)


def test_linear_is_scikit_learns_logistic_regression_on_per_site_z_scores():
    random = np.random.default_rng(0)
    source, target, labels = (
        random.normal(size=(30, 50)),
        random.normal(2, 3, (20, 50)),
        np.arange(30) % 5 // 2,
    )
    theirs = LogisticRegression(class_weight="balanced", tol=1e-8).fit(scale(source), labels)
    ours = (
        shallow("linear", source, labels, target)
        .predict(torch.tensor(target).float())
        .logits.softmax(1)
    )
    assert ours.numpy() == pytest.approx(theirs.predict_proba(scale(target)), abs=2e-3)
    unscaled = shallow(
        "linear",
        source,
        labels,
        target,
        changed(Settings(), {"comparison": {"site_scaling": False}}),
    )
    expected = theirs.predict_proba(StandardScaler().fit(source).transform(target))
    assert unscaled.predict(torch.tensor(target).float()).logits.softmax(
        1
    ).numpy() == pytest.approx(expected, abs=5e-3)


def test_combat_agrees_with_neurocombat(monkeypatch):
    from neuroCombat import neuroCombat

    monkeypatch.setattr(np, "int", int, raising=False)
    random = np.random.default_rng(0)
    source = random.normal(size=(40, 30))
    target = random.normal(random.normal(1, 0.5, 30), random.uniform(1, 2, 30), (15, 30))
    sites = pd.DataFrame({"site": [1] * 40 + [2] * 15})
    theirs = neuroCombat(np.vstack([source, target]).T, sites, "site", ref_batch=1)["data"].T[40:]
    ours = (
        shallow("combat", source, np.arange(40) % 2, target)
        .standardiser(torch.tensor(target))
        .numpy()
    )
    assert ours * source.std(0) + source.mean(0) == pytest.approx(theirs, abs=1e-3)


def test_coral_and_mmd_agree_with_skada():
    from skada.deep.losses import dan_loss, deepcoral_loss

    assert float(deepcoral.coral(A, B)) == pytest.approx(float(deepcoral_loss(A, B)), rel=1e-4)
    # skada's kernel leaves the distance unsquared, so it checks the estimator and not the kernel.
    rows, even = torch.cat([A, B]), torch.full((12, 1), 1 / 12)
    ours = dan.weighted_mmd((-torch.cdist(rows, rows) / 3).exp(), even, even)
    assert float(ours) == pytest.approx(float(dan_loss(A, B, sigmas=[3.0])), rel=1e-3)
    typical = float(torch.pdist(rows).square().mean())
    gaussians = sum(rbf_kernel(rows, gamma=1 / (typical * 2.0**power)) for power in range(-2, 3))
    assert dan.gaussian_kernels(A, B).numpy() == pytest.approx(gaussians, abs=1e-4)


def test_dan_compares_two_layers():
    method, _ = fitted("dan", steps=2)
    assert (
        method.transfer_loss(dan.Activations(A, A, A), dan.Activations(A, B, A), None)
        == dan.mmd(A, B)
        > 0
    )
    assert method.transfer_loss(
        dan.Activations(A, A, A), dan.Activations(B, A, A), None
    ) == dan.mmd(A, B)


def test_dsan_sees_swapped_classes_that_mmd_cannot():
    labels = (A[:, 0] > 0).long()
    right = torch.nn.functional.one_hot(labels).float().requires_grad_()
    assert float(dsan.local_mmd(A, labels, A, right)) == pytest.approx(0, abs=1e-5)
    swapped = dsan.local_mmd(A, labels, A, 1 - right)
    assert swapped > 0.1 and not swapped.requires_grad


def test_bnm_and_information_favour_confident_varied_predictions():
    assert float(bnm.negative_nuclear_norm(torch.eye(2))) == pytest.approx(-1)
    assert float(bnm.negative_nuclear_norm(torch.tensor([[1.0, 0], [1, 0]]))) == pytest.approx(
        -(2**0.5) / 2
    )
    assert float(information.negative_information(50 * torch.eye(2))) == pytest.approx(-math.log(2))


@pytest.mark.parametrize("name", ["dan", "dann", "deepcoral", "daan", "bnm", "dsan"])
def test_the_transfer_loss_carries_a_gradient_from_the_target_to_the_encoder(name):
    method, domains = fitted(name)
    method.requires_grad_(True)
    torch.manual_seed(0)
    batch = Batch(domains, method.settings, "cpu", 0.5, defaultdict(list))
    transfer = method.joint_loss(batch) - method.source_loss(batch)
    (gradient,) = torch.autograd.grad(transfer, method.encoder[1].weight)
    assert gradient.abs().max() > 1e-5


def test_dann_moves_the_encoder_against_its_discriminator():
    method, domains = fitted("dann")
    batch = Batch(domains, method.settings, "cpu", 1.0, defaultdict(list))
    features = torch.randn(8, method.width, requires_grad=True)
    sides = dan.Activations(features.detach(), A, A), dan.Activations(features, A, A)
    (ours,) = torch.autograd.grad(method.transfer_loss(*sides, batch), features)
    (helpful,) = torch.autograd.grad(
        torch.nn.functional.softplus(method.auxiliary[0](features)).mean(), features
    )
    assert (ours * helpful).sum() < 0


def test_daan_has_a_discriminator_a_class_and_reweighs_them():
    assert float(daan.local_share(torch.tensor(0.2), torch.tensor(0.4))) == pytest.approx(0.75)
    method, domains = fitted("daan")
    before = copy.deepcopy(method.auxiliary)
    method.adapt(domains, Trainer())
    assert len(before) == 3 and method.share != 0.5
    assert not any(
        torch.equal(a.layers[0].weight, b.layers[0].weight)
        for a, b in zip(before, method.auxiliary, strict=True)
    )


def test_adabn_centres_the_target_and_trains_nothing():
    method, domains = fitted("adabn")
    before = copy.deepcopy(method)
    method.adapt(domains, Trainer())
    assert all(map(torch.equal, before.parameters(), method.parameters()))
    inputs = method.encoder[:2](method.standardiser(domains.target.inputs(slice(None))))
    torch.testing.assert_close(
        method.encoder[2].running_mean, inputs.mean(dim=0), atol=1e-4, rtol=0
    )


def test_adda_moves_only_a_copy_of_the_encoder():
    method, domains = fitted("adda")
    before = copy.deepcopy(method)
    method.adapt(domains, Trainer())
    assert all(map(torch.equal, before.classifier.parameters(), method.classifier.parameters()))
    assert all(
        map(torch.equal, before.encoder.parameters(), method._source_encoder[0].parameters())
    )
    assert not torch.equal(before.encoder[1].weight, method.encoder[1].weight)


def test_shot_relabels_by_centroid_and_trusts_the_surest_of_each_class():
    features = torch.tensor([[9.0, 0], [8, 1], [8, 0], [0, 9], [1, 8]])
    guesses = torch.tensor([[0.9, 0.1], [0.9, 0.1], [0.4, 0.6], [0.1, 0.9], [0.1, 0.9]])
    assert shot.centroid_labels(features, guesses).tolist() == [0, 0, 0, 1, 1]
    unsure = torch.tensor([[0.99, 0.01], [0.6, 0.4], [0.45, 0.55], [0.02, 0.98]])
    assert shot.confident_split(unsure).tolist() == [True, False, False, True]


def test_shot_freezes_its_head_predicts_rotations_and_then_runs_mixmatch():
    method, domains = fitted("shot++", "t1w", steps=16)
    domains = Domains(None, domains.target, EVEN)
    moved = []
    for phase in method.adaptation_phases(domains):
        before = copy.deepcopy(method.state_dict())
        Trainer().run(method, method.rates(), phase, domains, method.settings)
        moved.append(
            {
                n.split(".")[0]
                for n, value in method.named_parameters()
                if not torch.equal(value, before[n])
            }
        )
    assert moved == [{"encoder", "auxiliary"}, {"encoder", "classifier"}]


def test_tvt_maximises_information_and_ignores_the_graph():
    method, domains = fitted("tvt", "connectome")
    trainer = Trainer()
    method.adapt(domains, trainer)
    row, scans = trainer.history[-1], domains.target.inputs(slice(4))
    rest = row["source_loss"] + row["global_loss"] + 0.01 * row["local_loss"]
    assert row["joint_loss"] - rest == pytest.approx(0.1 * row["information_loss"], abs=1e-5) != 0
    before = method.predict(scans).logits
    method.graph.zero_()
    assert torch.equal(method.predict(scans).logits, before)


def test_ssrt_refines_from_confident_teachers_only():
    teacher, student = torch.tensor([[0.9, 0.1], [0.6, 0.4]]).log(), torch.zeros(2, 2)
    assert float(ssrt.refinement_loss(teacher, student)) == pytest.approx(
        0.9 * math.log(1.8) + 0.1 * math.log(0.2)
    )
    method, domains = fitted("ssrt", "connectome")
    trainer = Trainer()
    method.adapt(domains, trainer)
    assert max(row["transfer_loss"] for row in trainer.history) > 0


def test_ssrt_rolls_back_after_a_collapse_and_doubles_its_ramp_after_another():
    method, _ = fitted("ssrt", "connectome", {"training": {"source_share": 0.01}}, steps=202)
    interval, weight = method.interval, method.head.weight
    method.keep_safe(0)
    safe = weight.clone()
    for turn, ramp in ((1, interval), (2, 2 * interval)):
        weight += 1
        method.diversity.copy_(torch.tensor([2.0, 1]).repeat_interleave(interval // 2))
        method.keep_safe(turn * interval)
        assert torch.equal(weight, safe) and method.ramp.tolist() == [turn * interval, ramp]
    weight += 1
    method.diversity.fill_(2)
    method.keep_safe(3 * interval)
    assert torch.equal(method.snapshot[1].weight, safe + 1)
