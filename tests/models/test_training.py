from dataclasses import replace

import numpy as np
import pytest
import torch

from bids_app.models import training
from bids_app.models.adaptation import adapt_model
from bids_app.models.augmentation import augment, draw_warp, warp
from bids_app.models.cohort import Cohort
from bids_app.models.errors import ModelError
from bids_app.models.fitting import new_model, train_model
from bids_app.models.pretraining import draw_mask, pretrain_encoders
from bids_app.models.settings import TrainingSettings, ViewSettings
from bids_app.models.training import Trainer, rate_factor
from bids_app.models.weights import save_model
from tests.datasets import cohort, description


@pytest.mark.parametrize(
    ("method", "kind", "phase"),
    [
        ("cda", "t1w", "stage 1"),
        ("cda", "t1w", "stages 2 and 3"),
        ("tat", "connectome", "adaptation"),
        ("ssrt", "connectome", "adaptation"),
        ("adda", "features", "adaptation"),
        ("shot++", "features", "labelling transfer"),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(method, kind, phase, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    changes = {"training": {"source_share": 0.4}, "extras": {"safeguards": False}}
    described = description(method, kind, changes, steps=14)
    source, target = cohort(described, 20, 0), cohort(described, 12, 1).unlabelled()
    steps = []

    def run(trainer):
        return adapt_model(
            train_model(described, source, trainer), target, source, trainer
        ).state_dict()

    def stop(name, done, total):
        if (name, done) == (phase, 3):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(Trainer(checkpoints=tmp_path, progress=stop))
    resumed = run(Trainer(checkpoints=tmp_path, progress=lambda *step: steps.append(step[:2])))
    assert steps[0] == (phase, 4)
    torch.testing.assert_close(resumed, run(Trainer()), atol=0, rtol=0)


def test_the_rate_warms_up_and_then_follows_a_cosine():
    factors = [rate_factor(step, 110, TrainingSettings(warm_up=1 / 11)) for step in (0, 9, 10, 60)]
    assert factors == pytest.approx([0.1, 1, 1, 0.5])


def test_divergence_is_an_error():
    described = description("source-only", "features")
    source = cohort(described, 20, 0)
    source.store[0, 0] = np.nan
    with pytest.raises(ModelError, match="diverged"):
        train_model(described, source, Trainer())


def test_reduced_precision_keeps_probabilities_within_a_hundredth():
    described = description("cda", "t1w", steps=30)
    source = cohort(described, 24, 0)
    model, scans = train_model(described, source, Trainer()), source.inputs(slice(None))
    with torch.autocast("cpu", torch.bfloat16):
        reduced = model.method.predict(scans).logits.float().softmax(dim=1)
    torch.testing.assert_close(
        reduced, model.method.predict(scans).logits.softmax(dim=1), atol=0.01, rtol=0
    )


def test_a_person_is_never_on_both_sides_of_the_split_and_counts_once():
    people = [str(n // 3 if n < 30 else n) for n in range(90)]
    source = Cohort.of(np.zeros((90, 1)), people).labelled(np.array([int(p) % 2 for p in people]))
    kept, held = source.split(0.2, seed=0)
    assert not set(kept.people) & set(held.people) and len(kept) + len(held) == 90
    assert source.person_weights().sum() == pytest.approx(70)


def test_a_warp_moves_by_millimetres_along_the_right_axis():
    scans = torch.zeros(1, 1, 9, 11, 13)
    scans[0, 0, 4, 5, 6] = 1
    points = draw_warp(scans, ViewSettings(), 2.0)
    torch.testing.assert_close(warp(scans, points, 2.0), scans, atol=1e-4, rtol=0)
    moved = warp(scans, points + torch.tensor([4.0, 0, -2]), 2.0)
    assert (moved > 0.99).nonzero().tolist() == [[0, 0, 2, 5, 7]]


def test_only_left_and_right_are_flipped():
    torch.manual_seed(0)
    scans = torch.rand(1, 2, 4, 5, 6).expand(20, -1, -1, -1, -1)
    kinds = {
        (torch.equal(v, scans[0]), torch.equal(v, scans[0].flip(1)))
        for v in augment(scans, ViewSettings(), 4)
    }
    assert kinds == {(True, False), (False, True)}


def test_a_mask_hides_three_quarters_in_whole_blocks_and_both_copies_of_an_edge():
    torch.manual_seed(0)
    volumes, matrices = draw_mask(torch.ones(50, 2, 8, 8, 6), 4), draw_mask(torch.ones(50, 9, 9), 1)
    for mask in (volumes, matrices):
        assert float(mask.float().mean()) == pytest.approx(0.75, abs=0.05)
    assert (volumes[..., :4, 4:, 4:] == volumes[:, :1, :1, 4:5, 4:5]).all()
    assert torch.equal(matrices, matrices.mT)


def test_pretraining_beats_the_mean_image_and_starts_a_model(tmp_path):
    described = description("cda", "t1w", {"weak": {"flip": False}}, steps=150)
    random = np.random.default_rng(0)
    modes = np.stack(
        [np.broadcast_to(np.sin(np.arange(16) / 3 + k), (2, 16, 16, 16)) for k in range(2)]
    )
    scans = Cohort.of(np.tensordot(random.normal(size=(40, 2)), modes, 1).astype(np.float32))
    encoders, errors = pretrain_encoders(scans, described.settings, Trainer())
    assert errors.keys() == {"ViT", "CNN"} and max(errors.values()) < 0.5
    save_model(encoders, described, tmp_path)
    cda = new_model(described, replace(Trainer(), seed=5), tmp_path).method
    assert torch.equal(cda.vit.encoder.vit.pos_embed, encoders.vit.pos_embed)
    assert torch.equal(cda.cnn.encoder.cnn[0].weight, encoders.cnn.cnn[0].weight)
