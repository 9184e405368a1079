import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from bids_app.models.cohort import Cohort
from bids_app.models.linear import LinearClassifier
from bids_app.models.moments import Standardiser


def fitted(width, c, signal=0.5):
    labels = (np.arange(60) % 3 == 0).astype(int)
    rows = np.random.default_rng(0).normal(size=(60, width)).astype(np.float32)
    rows[:, :10] += signal * labels[:, None]
    classifier = LinearClassifier(width, 2)
    classifier.fit(Cohort.of(rows).labelled(labels), Standardiser(width), c)
    return classifier, rows, labels


@pytest.mark.parametrize("width", [20, 900])
def test_narrow_and_wide_tables_both_give_scikit_learns_answer(width):
    classifier, rows, labels = fitted(width, 0.05)
    expected = LogisticRegression(C=0.05, class_weight="balanced", tol=1e-8).fit(rows, labels)
    found = classifier(torch.from_numpy(rows)).softmax(dim=1).numpy()
    assert found == pytest.approx(expected.predict_proba(rows), abs=2e-3)


def test_cross_validation_holds_back_a_model_that_has_only_noise_to_learn():
    noise, signal = (fitted(300, None, signal)[0].weight.norm() for signal in (0, 2))
    assert noise < signal / 3
