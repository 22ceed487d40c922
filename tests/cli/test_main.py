import numpy as np
import pytest
from click.testing import CliRunner
from support import blobs, embed

from briskmap.cli.main import main

X = blobs(200)[0]


@pytest.fixture(autouse=True)
def _in_a_folder_with_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("X.npy", X)
    np.save("nan.npy", X * np.nan)
    np.save("objects.npy", X.astype(object))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "X.npy").read_bytes()[:999])
    (tmp_path / "empty.npy").touch()


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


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
        ("X.npy -o Y.csv", "must end in .npy"),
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
