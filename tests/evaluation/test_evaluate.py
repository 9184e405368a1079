import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import bids_app
from bids_app.evaluation.protocol import make_folds
from bids_app.models.presets import changed, preset_settings
from bids_app.models.variants import VARIANTS, source_stage
from tests.datasets import connectome_site, put


def evaluate(target, out, source, **options):
    bids_app.evaluate(target, out, source_dir=source, label_column="group", steps=20, **options)
    return [
        pd.read_csv(out / f"evaluation_{name}.tsv", sep="\t") for name in ("predictions", "metrics")
    ]


def test_the_figures_follow_from_the_stored_predictions(source_site, tmp_path):
    target = connectome_site(tmp_path / "target", 50, seed=4, shift=1.5)
    options = {
        "methods": ["linear", "jda", "dann"],
        "folds": 2,
        "repeats": 2,
        "work_dir": tmp_path / "work",
    }
    predictions, metrics = evaluate(target, tmp_path / "out", source_site, **options)
    assert set(metrics.method) == {
        "chance",
        "majority",
        "age-and-sex",
        "source-only",
        "linear",
        "jda",
        "dann",
    }
    assert set(metrics.protocol) == {"target-folds-2x2"}
    overall = metrics[metrics["class"].isna() & metrics.variant.isna()].set_index(
        ["method", "metric"]
    )
    for method, rows in predictions[predictions.variant.isna()].groupby("method"):
        repeats = [each for _, each in rows.groupby("repeat")]
        assert [len(set(each.participant_id)) for each in repeats] == [50, 50]
        accuracy = np.mean(
            [balanced_accuracy_score(each.label, each.prediction) for each in repeats]
        )
        auc = np.mean([roc_auc_score(each.label, each.p_b) for each in repeats])
        assert overall.value[method, "balanced_accuracy"] == pytest.approx(accuracy, abs=1e-4)
        assert overall.value[method, "AUC"] == pytest.approx(auc, abs=0.01)
    tested = metrics.dropna(subset="p_value")
    assert (
        set(tested.comparator) == {"source-only", "linear"}
        and (tested.p_holm >= tested.p_value).all()
    )
    assert len(list(tmp_path.glob("work/evaluation/stages/*/source.pt"))) == 2

    first, *kept = sorted(tmp_path.glob("out/logs/runs/*.json"))
    times = [path.stat().st_mtime_ns for path in kept]
    first.unlink()
    resumed, _ = evaluate(target, tmp_path / "out", source_site, **options)
    assert resumed.equals(predictions) and times == [path.stat().st_mtime_ns for path in kept]


def test_an_evaluation_leaves_the_cohorts_of_another_that_shares_its_work_folder(
    source_site, target_site, tmp_path
):
    theirs = put(tmp_path, "work/evaluation/cohorts/another/source.npy")
    evaluate(target_site, tmp_path / "out", source_site, folds=1, work_dir=tmp_path / "work")
    assert list(theirs.parents[1].rglob("*.npy")) == [theirs]


def test_pretrained_encoders_start_only_the_methods_that_have_them(
    source_site, target_site, tmp_path
):
    init = bids_app.pretrain(source_site, tmp_path / "encoders", steps=5).model
    options = {"folds": 1, "methods": ["tat", "tat:no-pretraining", "linear"], "init": init}
    rows = evaluate(target_site, tmp_path / "out", source_site, **options)[0].query(
        "method == 'tat'"
    )
    started, fresh = rows[rows.variant.isna()], rows[rows.variant == "no-pretraining"]
    assert not np.allclose(started.p_b, fresh.p_b)


def test_shuffling_the_targets_labels_changes_no_prediction(source_site, target_site, tmp_path):
    target = shutil.copytree(target_site, tmp_path / "target")
    before, metrics = evaluate(target, tmp_path / "before", source_site, folds=1)
    table = pd.read_csv(target / "participants.tsv", sep="\t")
    table["group"] = np.random.default_rng(0).permutation(table.group)
    table.to_csv(target / "participants.tsv", sep="\t", index=False)
    after, _ = evaluate(target, tmp_path / "after", source_site, folds=1)
    assert before.drop(columns="label").equals(after.drop(columns="label")) and not before.equals(
        after
    )
    assert set(metrics.protocol) == {"transductive"}


def test_target_classes_are_mapped_and_tau_is_swept_without_training_again(source_site, tmp_path):
    target = connectome_site(tmp_path / "target", 30, seed=5, classes=("CN", "MCI", "LBD"))
    config = put(tmp_path, "sweep.toml", "[sweep.open_set]\ntau = [0.0, 1.0]\n")
    options = {"target_classes": ["a=CN", "b=MCI", "unknown=LBD"], "config": config, "folds": 1}
    predictions, metrics = evaluate(target, tmp_path / "out", source_site, **options)
    recall = (
        metrics.query("method == 'tat' and metric == 'unknown_recall'").set_index("variant").value
    )
    assert (recall["tau=0.0"], recall["tau=1.0"]) == (1, 0) and set(predictions.label) == {
        "a",
        "b",
        "unknown",
    }
    swept = [
        predictions.p_b[predictions.variant == name].tolist() for name in ("tau=0.0", "tau=1.0")
    ]
    assert swept[0] == swept[1]


def test_a_scored_person_is_never_adapted_or_trained_on():
    people, labels = (
        np.repeat(np.arange(21), 2),
        np.append(np.repeat(np.arange(20) % 2, 2), [-1, -1]),
    )
    for fold in make_folds(people, labels, 9, 5, 2, 0):
        assert (
            not set(people[fold.scored]) & set(people[fold.unlabelled])
            and 20 in people[fold.unlabelled]
        )
    for fold in make_folds(people[:40], labels[:40], None, 5, 1, 0):
        assert not set(people[fold.scored]) & set(people[fold.source]) and fold.unlabelled is None


def test_only_ablations_of_the_first_stage_train_it_again():
    settings = preset_settings("compact", "cda", "t1w")
    stages = {
        name: source_stage("cda", changed(settings, each.changes))
        for name, each in VARIANTS["cda"].items()
    }
    assert {name for name, stage in stages.items() if stage != source_stage("cda", settings)} == {
        "S23",
        "cnn+cnn",
        "vit+vit",
    }
