import csv
import gzip
import sys
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import scipy.io
import scipy.sparse as sp
from click.testing import CliRunner
from support import blobs, embed, fitted, output, python

import briskmap
from briskmap.cli import writing
from briskmap.cli.main import main

X, LABELS = blobs(200)
ROWS = X.astype(np.float64).round(4)
KINDS = [f"kind {label}" for label in LABELS]
TABLE = pl.DataFrame({"kind": KINDS, **{f"x{at}": column for at, column in enumerate(ROWS.T)}})


@pytest.fixture(autouse=True)
def _in_a_folder_with_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("X.npy", X)
    TABLE.write_csv("X.csv")
    np.save("nan.npy", X * np.nan)
    np.save("objects.npy", X.astype(object))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "X.npy").read_bytes()[:999])
    for suffix in "npy", "npz", "mtx", "xlsx", "parquet":
        (tmp_path / f"empty.{suffix}").touch()


def run(line, piped=None):
    return CliRunner().invoke(main, line.split(), piped, catch_exceptions=False)


def coordinates(line, piped=None):
    result = run(f"{line} -o Y.npy", piped)
    assert result.exit_code == 0, result.stderr
    return np.load("Y.npy")


@pytest.mark.parametrize(
    ("flags", "parameters"),
    [
        ("", {}),
        ("--seed 4 --metric cosine --pca 5", {"random_state": 4, "metric": "cosine", "pca": 5}),
        ("--n-components 3 --detail 0.5", {"n_components": 3, "detail": 0.5}),
    ],
)
def test_embed_matches_the_estimator(flags, parameters):
    assert run(f"embed X.npy -o Y.npy {flags}").exit_code == 0
    np.testing.assert_array_equal(np.load("Y.npy"), embed(X, **parameters))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("missing.npy -o Y.npy", "does not exist"),
        ("nan.npy -o Y.npy", "NaN in row 0, column 0"),
        ("cut.npy -o Y.npy", "not a whole .npy file"),
        ("empty.npy -o Y.npy", "not a whole .npy file"),
        ("objects.npy -o Y.npy", "not a whole .npy file"),
        ("X.npy -o ./X.npy", "overwrite the input"),
        ("X.csv -o Y.npy --save-model X.csv", "overwrite the input"),
        ("X.npy -o X.csv --annotations X.csv", "overwrite the input"),
        ("X.npy -o Y.npy --save-model Y.npy", "twice"),
        ("empty.npz -o Y.npy", "not a whole .npz file"),
        ("empty.mtx -o Y.npy", "not a whole .mtx file"),
        ("empty.xlsx -o Y.npy", "not a whole spreadsheet"),
        ("empty.parquet -o Y.npy", "not a whole Parquet"),
        ("X.npy -o Y.doc", "must end in .csv"),
        ("X.npy -o Y.png --n-components 3", "shows 2 components"),
        ("X.npy -o Y.npy --sheet 1", "does not apply"),
        ("X.npy -o Y.png --color kind", "--annotations"),
        ("X.csv -o Y.png --color knid", "The nearest: kind"),
        ("X.csv -o Y.npy --columns kind,x0", "Row 2, column 'kind' holds"),
        ("X.csv -o Y.npy --n-neighbors 1", "n_neighbors"),
        ("X.npy -o nowhere/Y.npy", "no folder nowhere"),
        ("X.npy -o Y.npy --metric cosin", "nearest known: cosine"),
    ],
)
def test_a_failure_is_plain_and_leaves_nothing(line, message, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(f"embed {line}")
    assert result.exit_code != 0
    assert message in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_demo_writes_a_picture(tmp_path):
    assert "1,797 digits" in run("demo").stdout
    assert (tmp_path / "briskmap-demo.png").read_bytes().startswith(b"\x89PNG")


def test_a_late_failure_keeps_what_was_there(monkeypatch, tmp_path):
    def fail(result, file):
        raise OSError("No space left")

    monkeypatch.setitem(writing.WRITERS, ".parquet", fail)
    Path("Y.csv").write_text("old")
    before = set(tmp_path.iterdir())
    assert run("embed X.csv -o Y.csv -o Y.parquet --save-model M").exit_code == 1
    assert (set(tmp_path.iterdir()), Path("Y.csv").read_text()) == (before, "old")


def test_every_kind_of_table_gives_the_estimators_coordinates():
    german = TABLE.write_csv(separator=";", decimal_comma=True).replace("\n", "\r\n\r\n")
    Path("german.csv").write_text(f"Messwerte\r\n{german}", "utf-8-sig")
    Path("X.tsv.gz").write_bytes(gzip.compress(TABLE.write_csv(separator="\t").encode()))
    TABLE.write_parquet("X.parquet")
    pl.DataFrame({"kind": KINDS, "vector": ROWS}).write_parquet("vectors.parquet")
    expected = embed(ROWS)
    for source in "X.csv", "german.csv", "X.tsv.gz", "X.parquet", "vectors.parquet":
        np.testing.assert_array_equal(coordinates(f"embed {source}"), expected)
    np.testing.assert_array_equal(coordinates("embed -", Path("X.tsv.gz").read_bytes()), expected)


def test_annotations_of_any_type_and_name_are_written():
    odd = {"^a.*$": ["=x", None], "umap1": [["a"], []], "when": [date(2020, 1, 2)] * 2}
    pl.DataFrame({"x": [1.0, 2.0], **odd}).write_parquet("odd[1].parquet")
    assert run("embed odd[1].parquet -o Y.csv -o Y.html --n-neighbors 2").exit_code == 0
    header, first, _ = Path("Y.csv").read_text().splitlines()
    assert header == "^a.*$,umap1 (2),when,umap1,umap2"
    assert first.startswith("'=x,['a'],2020-01-02,")
    assert "'when' holds Date" in run("embed odd[1].parquet -o Y.csv --columns x,when").stderr


def test_a_spreadsheet():
    with pytest.importorskip("xlsxwriter").Workbook("X.xlsx") as book:
        book.add_worksheet("Cover").write("A1", "An export")
        (sheet := book.add_worksheet("Data")).write("A1", "A title")
        TABLE.write_excel(book, sheet, position="B3")
        book.add_worksheet("Few").write_column("A1", ["x", 1, 2, "three", 4])
    np.testing.assert_array_equal(coordinates("embed X.xlsx"), embed(ROWS))
    assert "Row 4, column 'x' holds 'three'" in run("embed X.xlsx -o Y.npy --sheet Few").stderr


def test_sparse_matrices():
    matrix = sp.csr_array(ROWS * (ROWS > 0))
    sp.save_npz("X.npz", matrix)
    with gzip.open("X.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, matrix.T)
    for source in "X.npz", "X.mtx.gz --transpose":
        np.testing.assert_array_equal(coordinates(f"embed {source}"), embed(matrix))


def test_anndata_in_and_out():
    anndata = pytest.importorskip("anndata")
    assert run("embed X.csv -o A.h5ad").exit_code == 0
    first = anndata.read_h5ad("A.h5ad")
    np.testing.assert_array_equal(first.obsm["X_umap"], embed(ROWS))
    assert (first.obs["kind"].tolist(), first.var_names[3]) == (KINDS, "x3")
    first.obsm["X_pca"], first.obs["depth"] = X[:, :5], np.where(X[:, 0] > 0, X[:, 0], np.nan)
    first.write_h5ad("A.h5ad")
    line = "embed A.h5ad --use X_pca -o B.h5ad -o B.csv -o B.png --color depth"
    assert run(line).exit_code == 0
    second = anndata.read_h5ad("B.h5ad")
    np.testing.assert_array_equal(second.obsm["X_umap"], embed(X[:, :5]))
    assert second.obs.equals(first.obs)
    assert pl.read_csv("B.csv").columns == ["index", "kind", "depth", "umap1", "umap2"]
    assert "--use takes: X_pca" in run("embed A.h5ad --use pca -o C.npy").stderr


def test_every_output_from_one_fit():
    result = run("embed X.csv --color kind -o Y.csv -o Y.parquet -o Y.PNG -o Y.svg -o Y.html -o -")
    assert "Columns used (20): x0, x1" in result.stderr
    assert "Carried along, not used: kind" in result.stderr
    assert result.stdout == Path("Y.csv").read_text()
    for table in pl.read_csv("Y.csv"), pl.read_parquet("Y.parquet"):
        assert table["kind"].to_list() == KINDS
        np.testing.assert_array_equal(table["umap1", "umap2"], embed(ROWS))
    assert Path("Y.PNG").read_bytes().startswith(b"\x89PNG")
    assert "kind 5" in Path("Y.svg").read_text()
    assert '"name": "reliability"' in Path("Y.html").read_text()


@pytest.mark.parametrize("header", [["=label"], []])
def test_text_stays_text_in_a_written_csv(header):
    texts = ["=1+1", "@x", "-2+3", "-5", "a;=b", *["plain"] * 195]
    Path("labels.txt").write_text("\n".join(header + texts))
    assert run("embed X.npy --annotations labels.txt -o Y.csv").exit_code == 0
    written = [row[0] for row in csv.reader(Path("Y.csv").read_text().splitlines())]
    title = "'=label" if header else "column 1"
    assert written[:6] == [title, "'=1+1", "'@x", "'-2+3", "-5", "a;=b"]
    assert '"a;=b"' in Path("Y.csv").read_text()


def test_transform_matches_columns_by_name():
    TABLE[:150].write_csv("old.csv")
    TABLE[150:].select(TABLE.columns[::-1]).with_columns(extra=1).write_csv("new.csv")
    TABLE.drop("x7").write_csv("short.csv")
    np.save("new.npy", ROWS[150:])
    assert run("embed old.csv -o Y.csv --save-model M").exit_code == 0
    expected = fitted(ROWS[:150]).transform(ROWS[150:])
    np.testing.assert_array_equal(coordinates("transform M new.csv"), expected)
    np.testing.assert_array_equal(coordinates("transform M new.npy"), expected)
    np.testing.assert_array_equal(briskmap.load("M").transform(TABLE[150:, 1:]), expected)
    assert run("transform M new.csv -o Y.html --color kind").exit_code == 0
    assert "no column 'x7'" in run("transform M short.csv -o Y.npy").stderr
    assert run("transform X.csv new.csv -o Y.npy").exit_code == 1


def test_report():
    assert run("report X.csv -o R.html --color kind --seed 3").exit_code == 0
    html = Path("R.html").read_text()
    for text in "6 real clusters were found", "Columns used (20)", "random_state=3", "<i>x":
        assert text in html


def test_optional_flags_and_a_memory_map_reach_the_estimator(monkeypatch):
    seen = []

    def spy(**parameters):
        return SimpleNamespace(fit=lambda rows: seen.append((parameters, rows)) or fitted(rows))

    monkeypatch.setitem(vars(briskmap), "UMAP", spy)
    coordinates("embed X.npy")
    coordinates("embed X.npy --device cuda --densmap")
    assert not {"device", "densmap"} & set(seen[0][0])
    assert (seen[1][0]["device"], seen[1][0]["densmap"]) == ("cuda", True)
    assert isinstance(seen[0][1], np.memmap)


def test_run_hands_every_argument_to_the_script(monkeypatch):
    seen = []
    runner = SimpleNamespace(run_script=lambda *given: seen.append(given))
    monkeypatch.setitem(sys.modules, "briskmap.interop.run", runner)
    assert run("run X.csv --help -o 3").exit_code == 0
    assert seen == [(Path("X.csv"), ["--help", "-o", "3"])]


def test_a_csv_needs_no_extra_and_help_no_heavy_import():
    script = """
import sys
from datetime import date
from briskmap.cli.main import main
main(["embed", "--help"], standalone_mode=False)
assert "numpy" not in sys.modules
sys.modules.update(dict.fromkeys(["matplotlib", "pandas", "pyarrow", "anndata"]))
main(["embed", "X.csv", "-o", "Y.csv"], standalone_mode=False)
for name in "Y.png", "Y.h5ad":
    try:
        main(["embed", "X.csv", "-o", name], standalone_mode=False)
    except Exception as error:
        print(error)
"""
    printed = output(python(script))
    assert "`plot` extra" in printed
    assert "`h5ad` extra" in printed
    assert Path("Y.csv").exists()
