import shutil

import pytest

import bids_app
from bids_app.errors import CannotWriteError
from bids_app.models.storage import open_model
from tests.datasets import as_text, connectome_site, contents, put, read_tsv, relmat


def adapt(target, out, source, **options):
    return bids_app.group(target, out, source_dir=source, label_column="group", steps=30, **options)


def test_the_targets_labels_change_nothing(source_site, target_site, tmp_path):
    target, tables = shutil.copytree(target_site, tmp_path / "target"), []
    table = target / "participants.tsv"
    swapped = (
        table.read_text()
        .replace("\ta\t", "\tx\t")
        .replace("\tb\t", "\ta\t")
        .replace("\tx\t", "\tb\t")
    )
    for name, change in (
        ("kept", lambda: None),
        ("swapped", lambda: table.write_text(swapped)),
        ("gone", table.unlink),
    ):
        change()
        adapt(target, tmp_path / name, source_site)
        tables.append(
            [
                (tmp_path / name / f).read_bytes()
                for f in ("group_predictions.tsv", "model/model.safetensors")
            ]
        )
    assert tables[0] == tables[1] == tables[2]
    assert "true" in {
        row["adaptation_applied"] for row in read_tsv(tmp_path / "gone/group_predictions.tsv")
    }


def test_group_adapts_the_model_that_participant_used_without_its_source(
    connectome_model, target_site, tmp_path
):
    before = contents(target_site)
    first = bids_app.participant(target_site, tmp_path, model=connectome_model).predictions
    rows = bids_app.group(target_site, tmp_path).predictions
    adaptation = open_model(tmp_path).description.adaptation
    assert adaptation.applied and not adaptation.with_source
    assert [row for row in rows if row["stage"] == "unadapted"] == first
    adapted = [row for row in rows if row["stage"] == "adapted"]
    assert [row["prediction"] for row in adapted] == ["a", "b"] * 12
    again = bids_app.participant(
        target_site, tmp_path / "again", model=tmp_path / "model", participant_label="2x003"
    )
    assert again.predictions[0]["p_b"] == adapted[3]["p_b"] != first[3]["p_b"]
    assert not any(b"2x00" in content for content in contents(tmp_path / "model").values())
    assert contents(target_site) == before


def test_a_rerun_keeps_the_model_and_another_needs_overwrite(source_site, target_site, tmp_path):
    target, out = shutil.copytree(target_site, tmp_path / "target"), tmp_path / "out"
    adapt(target, out, source_site)
    weights, written = out / "model/model.safetensors", contents(out)
    time = weights.stat().st_mtime_ns
    adapt(target, out, source_site)
    assert weights.stat().st_mtime_ns == time and contents(out) == written
    put(target, relmat("sub-new"), (target / relmat("sub-2x000")).read_text().replace("\t0", "\t1"))
    with pytest.raises(CannotWriteError, match="--overwrite"):
        adapt(target, out, source_site)
    assert contents(out) == written
    assert len(adapt(target, out, source_site, overwrite=True).predictions) == 50


def test_another_model_recomputes_unadapted_results(
    connectome_model, source_site, target_site, tmp_path, caplog
):
    other = bids_app.train(
        source_site, tmp_path / "other", label_column="group", method="linear"
    ).model
    caplog.set_level("INFO")
    first, second = (
        bids_app.participant(
            target_site, tmp_path / "out", model=model, participant_label="2x001"
        ).predictions
        for model in (connectome_model, other)
    )
    assert first[0]["p_b"] != second[0]["p_b"] and "from another model" in caplog.text
    assert not list((tmp_path / "out").rglob("*Transferability_relmat*"))


def test_one_multi_site_dataset_with_an_unseen_class(tmp_path):
    site = tmp_path / "sites"
    rows = read_tsv(connectome_site(site, 50, 1, site="Big") / "participants.tsv")
    rows += read_tsv(connectome_site(site, 30, 2, classes="abc", site="Small") / "participants.tsv")
    put(site, "participants.tsv", as_text([rows[0], *(row.values() for row in rows)]))
    outcome = bids_app.group(
        site, tmp_path / "out", target_sites="small", label_column="group", steps=30, open_set=True
    )
    called = [row["prediction"] for row in outcome.predictions if row["stage"] == "unadapted"]
    assert len(called) == 30 and open_model(tmp_path / "out").description.classes == ("a", "b")
    assert (
        called[2::3].count("unknown") >= 8 and (called[0::3] + called[1::3]).count("unknown") <= 8
    )


def test_a_comparison_method_adapts_a_source_only_model(source_site, target_site, tmp_path):
    model = bids_app.train(
        source_site, tmp_path / "m", label_column="group", method="source-only", steps=30
    ).model
    bids_app.group(
        target_site, tmp_path / "out", model=model, source_dir=source_site, method="dann"
    )
    assert open_model(tmp_path / "out").description.method == "dann"
    assert "transfer_loss" in read_tsv(tmp_path / "out/logs/training.tsv")[0]
