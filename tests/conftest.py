import os
import tempfile
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import bids_app
from bids_app.simulation import Scanner, simulate_site
from tests.datasets import connectome_site

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("CROSSDX_TEST_DATA")
    if not folder:
        pytest.skip("CROSSDX_TEST_DATA does not name the public datasets (see docs/results.md)")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def _default_work_folders_are_temporary(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tempfile.tempdir", str(tmp_path_factory.mktemp("tmp")))
        patch.setenv("TMPDIR", tempfile.tempdir)
        patch.setenv("MPLCONFIGDIR", str(tmp_path_factory.mktemp("matplotlib")))
        yield


@pytest.fixture(scope="session")
def source_site(tmp_path_factory):
    return connectome_site(tmp_path_factory.mktemp("source"), people=60, seed=1)


@pytest.fixture(scope="session")
def target_site(tmp_path_factory):
    return connectome_site(tmp_path_factory.mktemp("target"), people=24, seed=2, shift=0.3)


@pytest.fixture(scope="session")
def connectome_model(source_site, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained")
    return bids_app.train(source_site, out, label_column="group", steps=60).model


@pytest.fixture(scope="session")
def brains(tmp_path_factory):
    """Six simulated T1w scans, and their derivatives."""
    site = simulate_site(tmp_path_factory.mktemp("brains"), 6, Scanner(), seed=3)
    out = tmp_path_factory.mktemp("preprocessed")
    assert bids_app.participant(site, out, preprocess_only=True).failures == {}
    return site, out
