import json
import shutil
from pathlib import Path

import pytest

import bids_app
from bids_app.models.errors import ModelError
from bids_app.models.storage import BUNDLED, bundled_names, open_model
from bids_app.models.weights import load_model
from tests.datasets import connectome_site

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


def test_a_model_of_format_1_gives_its_recorded_outputs(tmp_path):
    site = connectome_site(tmp_path / "in", 4, seed=7)
    rows = bids_app.participant(site, tmp_path / "out", model=FORMAT_1).predictions
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    for column, values in expected.items():
        assert [row[column] for row in rows] == pytest.approx(values, abs=1e-3)


def edited(folder, **changes):
    content = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(content | changes))


def linked(folder):
    (folder / "model.safetensors").rename(folder.parent / "outside")
    (folder / "model.safetensors").symlink_to(folder.parent / "outside")


def grown(folder):
    with (folder / "model.safetensors").open("ab") as stream:
        stream.truncate(3 * 2**30)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda f: edited(f, format=2), "format 2"),
        (lambda f: edited(f, method="os.system"), "no method"),
        (lambda f: edited(f, classes=["a", "b", "c"]), "does not match"),
        (lambda f: edited(f, weights="../outside"), "weights: Extra inputs"),
        (lambda f: (f / "model.json").write_text("[" * 10**5), "model.json is damaged"),
        (lambda f: (f / "model.safetensors").write_bytes(b"\x80\x04pickle"), "cannot be read"),
        (lambda f: (f / "model.safetensors").unlink(), "is missing"),
        (linked, "links outside"),
        (grown, "past the limit"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused_by_name(tmp_path, damage, cause):
    folder = shutil.copytree(FORMAT_1, tmp_path / "model")
    damage(folder)
    with pytest.raises(ModelError, match=cause):
        load_model(open_model(folder))


def test_a_hub_model_is_read_from_the_hubs_cache(tmp_path, monkeypatch):
    repository = tmp_path / "models--lab--toy"
    snapshot = repository / "snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    shutil.copytree(FORMAT_1, repository / "blobs")
    for name in ("model.json", "model.safetensors"):
        (snapshot / name).symlink_to(f"../../blobs/{name}")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert open_model("hf:lab/toy").digest == open_model(FORMAT_1).digest
    with pytest.raises(ModelError, match="could not be fetched"):
        open_model("hf:lab/absent")


@pytest.mark.parametrize("name", ["cda-age", "tat-age", "tat-autism"])
def test_a_bundled_model_is_small_and_says_what_it_is(name):
    card = load_model(open_model(name)).description.card
    assert name in bundled_names() and all(card.model_dump().values())
    assert sum(path.stat().st_size for path in (BUNDLED / name).iterdir()) < 12e6
