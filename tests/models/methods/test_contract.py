"""What every method must do, on every input that suits it."""

import numpy as np
import pytest
import torch

from bids_app.models.adaptation import adapt_model
from bids_app.models.fitting import train_model
from bids_app.models.methods.registry import METHODS
from bids_app.models.metrics import headline
from bids_app.models.storage import open_model
from bids_app.models.training import Trainer
from bids_app.models.weights import load_model, save_model
from tests.datasets import cohort, description

CASES = [
    (name, kind)
    for name, entry in METHODS.items()
    for kind in entry.kinds
    if not (entry.keeps_rows and kind == "t1w")
]
SOURCE, TARGET = 38, 23


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_contract(name, kind, tmp_path):
    unguarded = {"extras": {"safeguards": False}, "training": {"source_share": 0.85}}
    described = description(name, kind, unguarded, classes=3, steps=70)
    source, target = (
        cohort(described, SOURCE, 0, signal=3),
        cohort(described, TARGET, 1, signal=3, shift=0.2),
    )
    model = train_model(described, source, Trainer())
    before = model.predict(target).probabilities
    adapted = adapt_model(model, target.unlabelled(), source, Trainer())
    found = adapted.predict(target)

    assert np.array_equal(model.predict(target).probabilities, before)
    assert np.array_equal(found.probabilities, before) == (name == "source-only")
    assert found.probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert headline(target.labels, found.probabilities)[0] > 0.85
    assert ((found.novelty >= 0) & (found.novelty <= 1)).all()
    alone = adapted.predict(target.subset(np.array([5])))
    assert alone.probabilities[0] == pytest.approx(found.probabilities[5], abs=1e-4)
    if METHODS[name].source_free:
        assert adapt_model(
            model, target.unlabelled(), None, Trainer()
        ).description.adaptation.applied == (name != "source-only")
    if not METHODS[name].keeps_rows:
        assert not any(
            {SOURCE, TARGET} & set(value.shape) for value in adapted.state_dict().values()
        )
        save_model(adapted, adapted.description, tmp_path)
        loaded = load_model(open_model(tmp_path))
        assert np.array_equal(loaded.predict(target).probabilities, found.probabilities)
        scans = target.inputs(slice(2))
        for measure, values in adapted.maps(scans).items():
            torch.testing.assert_close(loaded.maps(scans)[measure], values)
            assert values.min() >= 0 and values.max() <= 1


def test_a_target_with_labels_is_refused():
    described = description("linear", "features")
    source = cohort(described, 24, 0)
    with pytest.raises(TypeError, match="labels"):
        adapt_model(train_model(described, source, Trainer()), source, None, Trainer())
