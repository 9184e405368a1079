import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from bids_app.models.adaptation import adapt_model
from bids_app.models.calibration import inverse_temperature
from bids_app.models.diagnostics import mean_maps
from bids_app.models.fitting import train_model
from bids_app.models.metrics import headline
from bids_app.models.moments import ClassGaussians
from bids_app.models.shares import cautious_centre, nearest_possible_centre
from bids_app.models.site_estimate import estimate_site
from bids_app.models.training import Trainer
from tests.datasets import cohort, description

DESCRIBED = description("tat", "connectome", {"network": {"patch": 2}}, steps=60)


@pytest.fixture(scope="module")
def model():
    return train_model(DESCRIBED, cohort(DESCRIBED, 120, 0, signal=0.7), Trainer())


def site(people, positives, **more):
    return cohort(DESCRIBED, people, 1, signal=0.7, labels=np.arange(people) < positives, **more)


def source_free(model, target):
    return adapt_model(model, target.unlabelled(), None, Trainer())


@pytest.mark.parametrize(
    ("people", "positives", "cause"),
    [
        (10, 5, "10 people"),
        (60, 60, "nearly all b"),
        (60, 0, "nearly all a"),
        (60, 4, "nearly all a"),
    ],
)
def test_a_small_or_one_sided_cohort_keeps_the_source_models_answers(
    model, people, positives, cause
):
    target = site(people, positives)
    adapted = source_free(model, target)
    assert cause in adapted.description.adaptation.reason
    assert np.array_equal(
        adapted.predict(target).probabilities, model.predict(target).probabilities
    )


def test_unequal_shares_are_estimated_and_not_evened_out(model):
    target = site(100, 30)
    assert float(estimate_site(model, target).shares[1]) == pytest.approx(0.3, abs=0.08)
    adapted = source_free(model, target)
    assert adapted.description.adaptation.applied
    assert adapted.predict(target).probabilities.argmax(axis=1).mean() == pytest.approx(
        0.3, abs=0.08
    )


def test_a_site_shift_is_undone_from_the_model_alone(model):
    target = site(100, 50, shift=0.9)
    before, after = (
        headline(target.labels, m.predict(target).probabilities)[1]
        for m in (model, source_free(model, target))
    )
    assert before < 0.85 and after > 0.93


@pytest.mark.parametrize(("now", "centre"), [(0.4, 0.4), (3.0, 0.5), (-3.0, -0.5)])
def test_the_threshold_moves_only_by_what_unknown_shares_cannot_explain(now, centre):
    source = ClassGaussians(2, 1)
    source.means.copy_(torch.tensor([[-1.0], [1.0]]))
    # Centres of -0.3 and 0.3, and a held-out error of 0.4: one standard error is 0.5.
    shares, odds = torch.tensor([[0.65, 0.35], [0.35, 0.65]]), torch.tensor([0.5, 0.5])
    source.factor.fill_(2)
    found = cautious_centre(torch.full((30, 1), now), shares, odds, source, doubt=0.2)
    assert float(found) == pytest.approx(centre)


@pytest.mark.parametrize(("now", "centre"), [(0.9, 0.9), (-1.7, -1.7), (3.0, 1.35 + 0.4)])
def test_where_one_class_may_dominate_the_threshold_stays_unless_none_could_lie_there(now, centre):
    source = ClassGaussians(2, 1)
    source.means.copy_(torch.tensor([[0.0], [2.0]]))
    found = nearest_possible_centre(torch.full((30, 1), now), source, doubt=0.2)
    assert float(found) == pytest.approx(centre, abs=1e-3)


def test_a_collapse_is_discarded(model, monkeypatch):
    monkeypatch.setattr(type(model.method), "adapt", lambda self, *_: self.head.bias[0].add_(1000))
    target = site(60, 30)
    adapted = source_free(model, target)
    assert "collapsed" in adapted.description.adaptation.reason
    assert np.array_equal(
        adapted.predict(target).probabilities, model.predict(target).probabilities
    )


def test_nothing_is_stored_of_a_class_of_fewer_than_ten_people():
    small = train_model(DESCRIBED, cohort(DESCRIBED, 30, 0, labels=np.arange(30) < 9), Trainer())
    assert not small.method.source_features.fitted and not small.held_out_leads.fitted
    assert torch.equal(*small.alignment.class_means)
    assert "--source-dir" in source_free(small, site(30, 15)).description.adaptation.reason


@pytest.mark.parametrize("people", [30, 60])
def test_a_small_source_adapts_to_a_mixed_site_and_keeps_a_one_sided_ones_threshold(people):
    small = train_model(DESCRIBED, cohort(DESCRIBED, people, 0, signal=0.5), Trainer())
    mixed = cohort(DESCRIBED, 80, 1, signal=0.5, shift=0.3)
    assert source_free(small, mixed).description.adaptation.applied
    patients = cohort(DESCRIBED, 80, 1, signal=0.5, labels=np.ones(80, int))
    before, after = (
        np.diff(np.log(each.predict(patients).probabilities)).mean()
        for each in (small, source_free(small, patients))
    )
    assert after == pytest.approx(before, abs=0.01)


def test_the_temperature_undoes_overconfidence():
    torch.manual_seed(0)
    logits = torch.randn(4000, 3) * 1.5
    labels = torch.multinomial(logits.softmax(dim=1), 1)[:, 0]
    assert inverse_temperature(4 * logits, labels, torch.ones(4000)) == pytest.approx(
        0.25, rel=0.07
    )


def test_novelty_is_even_over_source_like_scans_and_high_for_an_unseen_class(model):
    known, unseen = site(200, 100), site(30, 15)
    unseen.store[:, 8:] += 2
    found = model.predict(known)
    assert found.novelty.mean() == pytest.approx(0.5, abs=0.15) and found.unknown.mean() < 0.25
    assert model.predict(unseen).unknown.all()


def test_transferability_finds_a_planted_artefact_and_nothing_else(model):
    target = site(60, 30)
    assert mean_maps(source_free(model, target), target)["transferability"].mean() > 0.9
    planted = np.zeros((12, 12), bool)
    planted[8:, 8:] = True
    target.store[:, planted] += 1
    scores = mean_maps(source_free(model, target), target)["transferability"]
    assert roc_auc_score(planted.ravel(), -scores.ravel()) > 0.95


def test_saliency_lies_on_the_class_signal(model):
    salience = mean_maps(model, site(40, 20))["saliency"]
    assert salience[7:, 7:].max() < salience[7:, [0, 1, 2, 4, 5]].mean()
