"""Tables as people save them."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pytest
from compression import zstd
from hypothesis import given
from hypothesis import strategies as st

from briskmap.cli.reading import Reading, read

CLEAN = """name,day,a,b,c
ann,2024-01-13,1.5,2000.25,3
bob,2024-02-14,-2.25,1.125,4
"cé, d",2024-03-15,0.5,7.75,5000
dan,2024-04-16,3.5,8.5,6
"""
X = np.array([[1.5, 2000.25, 3], [-2.25, 1.125, 4], [0.5, 7.75, 5000], [3.5, 8.5, 6]])
SEMICOLONS = CLEAN.replace(",", ";").replace("é;", "é,")
GERMAN = SEMICOLONS.replace(".", ",")


def zipped(*names):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, CLEAN)
    return file.getvalue()


SAME = {
    "zip": zipped("a.csv", "__MACOSX/._a.csv"),
    "semicolons": SEMICOLONS,
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("2000", "2.000").replace("5000", "5.000"),
    "thousands spaces": GERMAN.replace("2000", "2\xa0000"),
    "thousands commas": CLEAN.replace("2000.25", '"2,000.25"').replace("5000", '"5,000"'),
    "tabs": SEMICOLONS.replace(";", "\t"),
    "spaces": SEMICOLONS.replace(";", "   "),
    "savetxt": "# " + SEMICOLONS.replace(";", " "),
    "padded": SEMICOLONS.replace(";", ", "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "title": f"Results, by person\n\n{CLEAN}",
    "details": f"\nExport\nRows,4\nBy,me\n,,,,\n{CLEAN}",
    "sep line": f"sep=;\n{GERMAN}",
    "group names": f"Who,,Sizes,,\n{CLEAN}",
    "empty rows": CLEAN.replace("bob", "\n  \n,,,,\nbob") + "\n\n",
    "line ends": CLEAN.replace("\n", "\r\n", 2).replace("5000\n", "5000\r").rstrip(),
    "last separator": CLEAN.replace("\n", ",\n"),
    "totals": f"{CLEAN}Total,,3.25,2017.625,5013\n",
    "typography": CLEAN.replace("-2.25", "−2.25").replace(",3\n", ",３\n"),
    "everything": ("Titel\r\n\r\n" + GERMAN.replace("\n", "\r\n\r\n")).encode("utf-8-sig"),
    **{module.__name__: module.compress(CLEAN.encode()) for module in (gzip, bz2, lzma, zstd)},
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.CSV"

    def table(content, color=None, metric="euclidean", **flags):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, Reading(**flags), color, metric)

    return table


@pytest.mark.parametrize("form", SAME)
def test_other_forms_read_as_the_clean_file(form, table):
    data = table(SAME[form])
    np.testing.assert_array_equal(data.X, X)
    assert data.names == ["a", "b", "c"]
    assert data.annotations["name"].to_list() == ["ann", "bob", "cé, d", "dan"]


@given(
    st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 3), min_size=1, max_size=80),
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|."]),
    st.sampled_from(["", "A title\n", "A title\n\n"]),
)
def test_any_numbers_survive_any_dialect(table, rows, dialect, title):
    lines = [("x", "y", "z"), (0.25, 0.5, 0.125), *rows]
    text = "\n".join(dialect[0].join(str(v).replace(".", dialect[1]) for v in row) for row in lines)
    np.testing.assert_array_equal(table(title + text).X, lines[1:])


@pytest.mark.parametrize(
    ("header", "lead", "names"),
    [
        ("", "", None),
        (",a,b,c\n", "{},", ["a", "b", "c"]),
        ('"a","b","c"\n', '"{}",', ["a", "b", "c"]),
        ("Unnamed: 0,a,a,*\n", "{},", ["a", "a (2)", "*"]),
        ("a,b,\n", "", ["a", "b", "column 3"]),
        ("0,1,2\n", "", ["0", "1", "2"]),
        (",400.5,410,415\n", "{},", ["400.5", "410", "415"]),
        ("land,2019,2020,2021\n", "no {},", ["2019", "2020", "2021"]),
    ],
)
def test_headers_and_indexes(header, lead, names, table):
    lines = [lead.format(at) + ",".join(map(str, row)) for at, row in enumerate(X)]
    data = table(header + "\n".join(lines))
    np.testing.assert_array_equal(data.X, X)
    assert (data.names, data.annotations.width) == (names, bool(lead))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("7.75", "about 8"), "Row 4, column 'b' holds 'about 8', not a number"),
        (SAME["title"].replace("1.5", ""), "Row 4, column 'a' is empty"),
        (SAME["empty rows"].replace("8.5", "NaN"), "Row 8, column 'b' holds 'NaN'"),
        (",3.5,1\n2.5,4,7\n1.5,2,9\n", "Row 1, column 'column 1' is empty"),
        (zipped("a.csv", "b.csv"), "holds 2 files"),
        (CLEAN.replace(",5000", ""), "Row 4, column 'c' is empty"),
        (GERMAN.replace("8,5", "8.5"), "Row 5, column 'b' holds '8.5'"),
        ("a,b\n1,5%\n2,6%\n", "Row 2, column 'b' holds '5%'"),
        ("a,b\n1,5.1 cm\n2,6 cm\n", "Row 2, column 'b' holds '5.1 cm'"),
        ("a,b\n1,NA\n2,NA\n3,4\n", "Row 2, column 'b' holds 'NA'"),
        ("a;b\n1,250;3\n2,500;4\n", "Row 2, column 'a' holds '1,250', whose comma may"),
        (CLEAN.replace("ann", "-,-,kg,m,s\nann"), "Row 2 holds no numbers"),
        (CLEAN.replace("8.5", "8,5"), "Row 5 has more cells"),
        (CLEAN.encode("cp1252"), "--encoding cp1252"),
        (gzip.compress(CLEAN.encode())[:-9], "not a whole text table"),
        ("a,b\nx,y\n", "no columns of numbers"),
        ("a,b\n", "no rows below its header"),
        (" \n", "empty"),
        ("", "empty"),
    ],
)
def test_a_fault_is_named(content, message, table):
    with pytest.raises(ValueError, match=message):
        table(content)


def test_an_unnamed_index_in_the_last_column_is_no_feature(table):
    data = table("a,b,\n1.5,2,0\n2.5,1,1\n0.5,7,4\n")
    assert (data.names, data.annotations.columns) == (["a", "b"], ["index"])


def test_flags_overrule_what_is_found(table):
    assert table(CLEAN, columns=["c,A"]).names == ["c", "a"]
    assert table(CLEAN, columns=["[ab]"], annotate=["b"]).names == ["a"]
    assert table(CLEAN, color="C").annotations["c"].to_list() == [3, 4, 5000, 6]
    assert table(GERMAN, annotate=["a"]).annotations["a"].to_list() == X[:, 0].tolist()
    assert table(CLEAN.encode("cp1252"), encoding="cp1252").annotations["name"][2] == "cé, d"
    assert table("a;b\n1,250;3\n", decimal=",").X.tolist() == [[1.25, 3]]
    assert table("a;b\n1,250;3\n", decimal=".").X.tolist() == [[1250, 3]]
    assert table("a:b\n1:2\n", separator=":").X.tolist() == [[1, 2]]
    assert table("7,3\n1,2\n", header=True).names == ["7", "3"]
    assert len(table("0,1,2\n5,3,9\n", header=False).X) == 2
    assert np.isnan(table(CLEAN.replace("0.5", ""), metric="nan_euclidean").X[2, 0])


def test_codes_stay_text_and_doubtful_features_are_pointed_out(table):
    lines = "".join(f"{at},00{at},{at % 3},{at % 2},{at % 5}000\n" for at in range(12))
    data = table("id,zip,a,b,big\n" + lines, annotate=["zip"])
    assert data.annotations["zip"][1] == "001"
    assert "'id' counts the rows" in data.notes[1]
    assert "'big' makes up 100% of the variance" in data.notes[2]


def test_a_long_file_with_late_surprises(table):
    body = "x,1,2.5\n" * 3000
    assert table(f'n,a,b\n{body}5" disk,3,4\n{body}').annotations["n"][3000] == '5" disk'
    with pytest.raises(ValueError, match="Row 3004, column 'b' holds 'oops'"):
        table(f'n,a,b\n"two\nlines",1,2\n\n{body}y,3,oops\n')
    with pytest.raises(ValueError, match="Row 3002 has more cells"):
        table(f"n,a,b\n{body}y,3,4,5\n")
