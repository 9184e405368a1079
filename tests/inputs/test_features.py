import numpy as np
import pytest

import bids_app
from bids_app.inputs.features import find_feature_rows
from bids_app.inputs.tables import TableError
from bids_app.models.storage import open_model
from tests.datasets import as_text, put

CLEAN = "lh.aparc.area\tLeft-Putamen\teTIV\nsub-01\t1.5\t1500\nsub-02\t2.25\t1600\n"
VALUES = {"01": {"left_putamen": 1.5, "etiv": 1500}, "02": {"left_putamen": 2.25, "etiv": 1600}}


def rows(folder):
    return {scan.entities["sub"]: scan.values for scan in find_feature_rows(folder)}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("1500", "1\u00a0500") + "Total\t3.75\t3100\n",
        "Left-Putamen\tname\teTIV\n1.5\tsub-01\t1500\n2.25\tsub-02\t1600\n",
        "\ufeffVolumes\n\n" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\t", ";").replace("1.5", "1,5").replace("2.25", "2,25"),
        CLEAN.replace("\t", ",").replace("1500", '"1,500"'),
        CLEAN.replace("sub-", "/study/subjects/").upper(),
        CLEAN.replace("eTIV", "EstimatedTotalIntraCranialVol\tnote")
        .replace("1500", "1500\tmoved")
        .replace("1600", "1600\tfine"),
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, content):
    put(tmp_path, "aseg.tsv", content)
    assert rows(tmp_path) == VALUES


def test_a_repeated_column_must_agree(tmp_path):
    put(tmp_path, "aseg.tsv", CLEAN)
    put(tmp_path, "lh.tsv", "id\teTIV\nsub-01\t1500\n")
    assert rows(tmp_path) == VALUES
    put(tmp_path, "lh.tsv", "id\teTIV\nsub-01\t1400\n")
    with pytest.raises(TableError, match="both 1500 and 1400"):
        rows(tmp_path)


def test_stats_files_are_named_as_freesurfers_tables_are(data):
    (values,) = rows(data / "features/freesurfer-subject").values()
    assert (values["left_lateral_ventricle"], values["lh_bankssts_thickness"]) == (4245.9, 2.451)
    tabled = next(iter(rows(data / "features/abide-freesurfer").values()))
    assert len(tabled.keys() & values.keys()) > 0.95 * len(tabled)


def test_a_label_in_the_table_is_not_a_measure_and_columns_go_by_name(tmp_path):
    labels = np.arange(30) % 2
    values = np.random.default_rng(0).normal(size=(30, 2)) + np.outer(labels, [4, 0])
    table = np.column_stack([[f"sub-{n}" for n in range(30)], labels, values])
    table = np.vstack([["participant_id", "ill", "x", "y"], table])
    put(tmp_path, "in/participants.tsv", as_text(table[:, :2]))
    put(tmp_path, "in/measures.csv", as_text(table, ","))
    put(tmp_path, "new/measures.csv", as_text(table[:, [3, 0, 2]], ","))
    model = bids_app.train(tmp_path / "in", tmp_path / "trained", label_column="ill").model
    assert open_model(model).description.input.names == ("x", "y")
    predictions = bids_app.participant(tmp_path / "new", tmp_path / "out", model=model).predictions
    assert (
        np.mean(
            [row["prediction"] == str(int(row["participant_id"][4:]) % 2) for row in predictions]
        )
        > 0.9
    )
