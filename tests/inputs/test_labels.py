import pytest

from bids_app.errors import DataError, UsageError
from bids_app.inputs.labels import choose_classes
from bids_app.inputs.participants import read_column
from bids_app.inputs.scan import Scan
from tests.datasets import put

CLEAN = "participant_id\tgroup\tage\nsub-001\tNone\t1.5\nsub-002\tNA\t2\nsub-a\tn/a\t3\n"


def column(folder, content, name="group", people=("001", "002", "a"), session=None):
    put(folder, "participants.tsv", content)
    entities = [{"sub": person, **({"ses": session} if session else {})} for person in people]
    return read_column(
        folder, name, [Scan(folder, folder, "t1w", each, "anat") for each in entities]
    )


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-16"),
        ("Kohorte M\u00fcnchen\n" + CLEAN).encode("cp1252"),
        CLEAN.replace("\t", ","),
        "sep=;\n" + CLEAN.replace("\t", ";").replace("1.5", "1,5"),
        CLEAN.replace("\t", "   "),
        CLEAN.replace("\t", " \t ")
        .replace("participant_id", "Participant ID")
        .replace("group", "GROUP"),
        "Our cohort, 2024\t\t\n\t\t\n" + CLEAN.replace("\n", "\t\n\n"),
        CLEAN.replace("sub-", ""),
        CLEAN.replace("sub-a\tn/a", "SUB-A\t"),
        CLEAN.replace("None", '"None"') + "sub-001\tnone\t1\nsub-099\tother\t1\n",
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, content):
    assert column(tmp_path, content) == ["None", "NA", None]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "sub-001\tother\t1\n", "both 'None' and 'other'"),
        (CLEAN.replace("group", "dx"), "no column 'group'. It has participant_id, dx, age"),
        (CLEAN.replace("participant_id", "name"), "participant_id"),
        (CLEAN.replace("sub-00", ""), "dropped its zeros"),
        (CLEAN.replace("None", '"None'), "quotation mark"),
        (CLEAN.replace("\t", ",").replace("1.5", "1,5"), "more cells"),
        (b"PK\x03\x04\x00\x00\x81\x8d", "not a text table"),
        ("", "empty"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, content, cause):
    with pytest.raises(DataError, match=cause):
        column(tmp_path, content)


def test_a_sessions_own_label_comes_first(tmp_path):
    put(tmp_path, "sub-001/sub-001_sessions.tsv", "session_id\tgroup\nses-1\tearly\nses-2\tlate\n")
    assert column(tmp_path, CLEAN, session="2") == ["late", "NA", None]


def test_case_spacing_and_trailing_zeros_do_not_make_classes():
    classes = choose_classes("group", ["CN D", "cn  d", "CN D", "1.0", "1", None], ())
    assert (
        classes.names == ("1.0", "CN D")
        and classes.number("Cn d") == 1
        and classes.number("1") == 0
    )


def test_classes_are_selected_merged_and_ordered():
    labels = ["AD", "CN", "CIND", "MCI", "=1+1"]
    classes = choose_classes("group", labels, ["CN", "CI=CIND,AD", "=1+1"])
    assert classes.names == ("CN", "CI", "=1+1")
    assert list(map(classes.number, labels)) == [1, 0, 1, None, 2]
    with pytest.raises(DataError, match=r"no label lbd\. It has AD"):
        choose_classes("group", labels, ["CN", "LBD"])
    with pytest.raises(UsageError, match="repeats"):
        choose_classes("group", labels, ["CN", "ill=CN,AD"])


@pytest.mark.parametrize("labels", [list(map(str, range(20, 40))), ["1.5", "2.5", "3.1", "4"]])
def test_a_continuous_column_is_refused(labels):
    with pytest.raises(DataError, match="continuous"):
        choose_classes("age", labels, ())
