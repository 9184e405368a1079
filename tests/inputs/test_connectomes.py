import gzip

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

import bids_app
from bids_app.errors import CrossDxError, UsageError
from bids_app.inputs.connectomes import read_connectome
from bids_app.inputs.tables import TableError
from tests.datasets import NAMES, NODES, as_text, counts, describe, put, relmat

MATRIX = counts(1, np.random.default_rng(5))


def labelled(matrix, names=NAMES):
    return [["Node", *names], *([name, *row] for name, row in zip(names, matrix, strict=True))]


def qsirecon(folder, person, labels):
    content = {"atlas_Toy_region_ids": np.arange(NODES), "atlas_Toy_region_labels": labels}
    content["atlas_Toy_radius2_count_connectivity"] = MATRIX + 99 * np.eye(NODES)
    content["atlas_Toy_sift_radius2_count_connectivity"] = MATRIX[::-1, ::-1]
    content |= {
        "atlas_Other_region_ids": np.arange(NODES),
        "atlas_Other_count_connectivity": MATRIX[::-1, ::-1],
    }
    scipy.io.savemat(put(folder, f"{person}/dwi/{person}_space-ACPC_connectivity.mat"), content)


def test_one_connectome_in_every_format_gives_the_same_probabilities(connectome_model, tmp_path):
    site, order = describe(tmp_path / "in"), np.random.default_rng(0).permutation(NODES)
    put(site, relmat("sub-bare"), as_text(MATRIX))
    put(site, relmat("sub-gzip") + ".gz", gzip.compress(as_text([NAMES, *MATRIX]).encode()))
    shuffled = labelled(MATRIX[np.ix_(order, order)], np.array(NAMES)[order])
    put(site, "sub-xcpd/func/sub-xcpd_task-rest_seg-Toy_stat-count_relmat.tsv", as_text(shuffled))
    put(
        site,
        "sub-old/func/sub-old_task-rest_atlas-Toy_measure-count_conmat.tsv",
        as_text(labelled(MATRIX)),
    )
    put(
        site,
        "sub-mrtrix/dwi/sub-mrtrix_connectome.csv",
        "# command_history: a,b\n" + as_text(np.triu(MATRIX), ","),
    )
    put(site, "sub-spaces/dwi/sub-spaces_relmat.txt", as_text(np.triu(MATRIX), " "))
    qsirecon(site, "sub-padded", np.array([name.ljust(9) for name in NAMES]))
    qsirecon(site, "sub-nested", np.array(NAMES, object))
    outcome = bids_app.participant(site, tmp_path / "out", model=connectome_model)
    assert outcome.failures == {} and len(outcome.predictions) == 8
    assert len({row["p_b"] for row in outcome.predictions}) == 1


@given(
    st.sampled_from(["\t", ",", ";", " "]),
    st.sampled_from(["none", "header", "both", "r", "numbers", "pandas"]),
    st.sampled_from([np.array, np.triu, np.tril]),
    st.sampled_from(["", "My matrix\n\n", "\ufeff"]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.booleans(),
)
def test_a_matrix_as_people_save_it(
    tmp_path_factory, delimiter, margins, half, title, newline, commas
):
    cells = [[f"{value:.2f}" for value in row] for row in half(MATRIX / 4)]
    if commas and delimiter != ",":
        cells = [[cell.replace(".", ",") for cell in row] for row in cells]
    rows = {
        "none": cells,
        "header": [NAMES, *cells],
        "both": labelled(cells),
        "r": [NAMES, *labelled(cells)[1:]],
        "numbers": [range(1, NODES + 1), *cells],
        "pandas": [["", *range(NODES)], *labelled(cells, range(NODES))[1:]],
    }[margins]
    text = title + as_text(rows, delimiter).replace("\n", newline)
    read = read_connectome(put(tmp_path_factory.mktemp("matrix"), "m.tsv", text))
    assert np.array_equal(read.matrix, MATRIX / 4)
    assert margins in ("none", "numbers", "pandas") or read.names == tuple(NAMES)


@pytest.mark.parametrize("mark", ",.")
def test_a_mark_that_could_be_decimal_or_thousands_is_refused(tmp_path, mark):
    text = as_text([[f"{10 * value:,}".replace(",", mark) for value in row] for row in MATRIX])
    with pytest.raises(TableError, match=r"could mark .*thousands"):
        read_connectome(put(tmp_path, "m.tsv", text))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([["#DIV/0!", *MATRIX[0, 1:]], *MATRIX[1:]], "not a number"),
        (MATRIX[:, :-1], "not a square"),
    ],
)
def test_a_damaged_first_row_is_not_taken_for_a_comment_or_a_header(tmp_path, rows, cause):
    with pytest.raises(TableError, match=cause):
        read_connectome(put(tmp_path, "m.tsv", as_text(rows)))


def with_missing(nodes):
    cells = MATRIX.astype(object)
    cells[:nodes] = cells[:, :nodes] = "n/a"
    return as_text(labelled(cells))


def test_a_matrix_of_another_kind_is_refused_by_name_and_the_rest_finish(
    connectome_model, tmp_path
):
    site, full = describe(tmp_path / "in"), as_text(MATRIX)
    cases = {
        relmat("sub-atlas", "Other"): (full, "its atlas is Other, and the model's is Toy"),
        relmat("sub-measure").replace("count", "length"): (full, "its measure is length"),
        relmat("sub-size"): (as_text(MATRIX[1:, 1:]), "11 nodes"),
        relmat("sub-names"): (
            as_text([[f"x{n}" for n in NAMES], *MATRIX]),
            "nodes that the model's atlas lacks",
        ),
        relmat("sub-missing"): (with_missing(3), "3 of its 12 nodes are missing"),
        relmat("sub-scale"): (as_text(np.corrcoef(MATRIX)), "look like correlations"),
        relmat("sub-cut"): (as_text(MATRIX[:7]), "not a square"),
        relmat("sub-word"): (full.replace(str(MATRIX[3, 5]), "oops"), "'oops' is not a number"),
        relmat("sub-zeros"): (as_text(0 * MATRIX), "no edges"),
        relmat("sub-gzip") + ".gz": (gzip.compress(full.encode())[:-30], "cannot be read"),
        "sub-mat/dwi/sub-mat_connectivity.mat": ("not a mat file", "damaged"),
    }
    for name, (content, _) in cases.items():
        put(site, name, content)
    put(site, relmat("sub-good"), with_missing(1))
    outcome = bids_app.participant(site, tmp_path / "out", model=connectome_model)
    assert [name for name, (_, cause) in cases.items() if cause not in outcome.failures[name]] == []
    assert [row["participant_id"] for row in outcome.predictions if row["prediction"]] == [
        "sub-good"
    ]
    assert "1 nodes" in (tmp_path / "out/sub-good.html").read_text()


def test_several_atlases_are_listed_until_one_is_chosen(tmp_path):
    site = describe(tmp_path / "in")
    for atlas in ("One", "Two"):
        put(site, relmat("sub-01", atlas), as_text(MATRIX))
    with pytest.raises(UsageError, match="atlas One measure count, atlas Two measure count"):
        bids_app.participant(site, tmp_path / "out", preprocess_only=True)
    with pytest.raises(CrossDxError, match="No connectome has atlas Three"):
        bids_app.participant(site, tmp_path / "out", preprocess_only=True, connectome_atlas="Three")
    assert (
        bids_app.participant(
            site, tmp_path / "out", preprocess_only=True, connectome_atlas="two"
        ).exit_code
        == 0
    )
