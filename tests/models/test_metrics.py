import numpy as np
import pytest
from sklearn import metrics as sk
from statsmodels.stats.multitest import multipletests

from bids_app.models.adaptation import adapt_model
from bids_app.models.fitting import train_model
from bids_app.models.metrics import figures, headline
from bids_app.models.statistics import bootstrap_p, bootstrap_weights, holm, interval, person_folds
from bids_app.models.training import Trainer
from tests.datasets import cohort, description


@pytest.mark.parametrize("classes", [2, 3])
def test_figures_agree_with_scikit_learn(classes):
    random = np.random.default_rng(classes)
    labels, weights = random.integers(classes, size=80), random.integers(4, size=80)
    probabilities = (random.integers(1, 4, (80, classes)) + np.eye(classes)[labels]).astype(float)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    guesses, average = probabilities.argmax(axis=1), "binary" if classes == 2 else "macro"
    found = figures(labels, guesses, probabilities, weights=weights[None])
    scores = probabilities[:, 1] if classes == 2 else probabilities
    expected = {
        ("AUC", None): sk.roc_auc_score(labels, scores, multi_class="ovr", sample_weight=weights),
        ("ACC", None): sk.accuracy_score(labels, guesses, sample_weight=weights),
        ("SEN", None): sk.recall_score(labels, guesses, average=average, sample_weight=weights),
        ("F1", None): sk.f1_score(labels, guesses, average=average, sample_weight=weights),
        ("balanced_accuracy", None): sk.balanced_accuracy_score(
            labels, guesses, sample_weight=weights
        ),
        ("SPE", 1): sk.recall_score(labels != 1, guesses != 1, sample_weight=weights),
        ("ACC", 0): sk.accuracy_score(labels == 0, guesses == 0, sample_weight=weights),
    }
    assert {key: found[key][0] for key in expected} == pytest.approx(expected)


def test_open_set_figures():
    labels, guesses = np.array([0, 0, 1, 1, 2, 2]), np.array([0, 2, 1, 1, 2, 0])
    found = figures(
        labels, guesses, np.full((6, 2), 0.5), np.array([0.1, 0.9, 0.2, 0.3, 0.95, 0.25])
    )
    names = ("known_recall", "unknown_recall", "harmonic_recall", "unknown_AUROC")
    assert [found[name, None][0] for name in names] == pytest.approx([0.75, 0.5, 0.6, 6 / 8])


def test_holm_agrees_with_statsmodels():
    p_values = np.array([0.04, 0.001, 0.3, 0.02, 0.021])
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_folds_keep_people_whole_and_classes_even():
    people = np.repeat(np.arange(30), 2)
    folds = person_folds(people, people < 10, 5, seed=0)
    assert (folds[::2] == folds[1::2]).all()
    assert np.bincount(folds[people < 10]).tolist() == [4] * 5


def test_with_permuted_labels_intervals_cover_chance_and_tests_reject_at_their_nominal_rates():
    """Each person has two like scans, so resampling scans would make intervals too narrow."""
    random, people = np.random.default_rng(0), np.repeat(np.arange(80), 2)
    first, second = random.dirichlet([1, 1], (2, 80))[:, people]
    weights, covered, rejected = bootstrap_weights(people, 0, draws=400), [], []
    for _ in range(300):
        labels = random.permutation(np.arange(80) % 2)[people]
        ours, theirs = (
            figures(labels, p.argmax(1), p, weights=weights)["AUC", None] for p in (first, second)
        )
        low, high = interval(ours)
        covered.append(low <= 0.5 <= high)
        rejected.append(bootstrap_p(ours - theirs) < 0.05)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.035)
    assert np.mean(rejected) == pytest.approx(0.05, abs=0.035)


@pytest.mark.parametrize("method", ["linear", "tat"])
def test_over_shuffles_of_the_source_labels_the_mean_auc_is_a_half(method):
    described, aucs = description(method, "connectome", steps=8), []
    target = cohort(described, 40, 1, signal=0.3)
    for seed in range(40):
        source = cohort(described, 40, 0, signal=0.3)
        np.random.default_rng(seed).shuffle(source.labels)
        model = adapt_model(
            train_model(described, source, Trainer()), target.unlabelled(), source, Trainer()
        )
        aucs.append(headline(target.labels, model.predict(target).probabilities)[0])
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.06)
