import re
import runpy
from importlib.util import find_spec
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "examples"

# What each needs, the file it writes, and bounds for the figures that it prints.
EXAMPLES = {
    "anomalies": (None, None, [(0.9, 1)]),
    "classifier": (None, None, [(0.96, 1)]),
    "clusters": (None, None, [(0, 0.8), (0.87, 1)]),
    "single_cells": ("scanpy", "single_cells.png", [(6, 14), (0.7, 1)]),
    "topics": ("bertopic", "topics.html", [(6, 40)]),
}


def test_every_example_is_run():
    assert {path.stem for path in FOLDER.glob("*.py")} == EXAMPLES.keys()


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, undo_acceleration, tmp_path, monkeypatch, capsys):
    needs, written, bounds = EXAMPLES[name]
    if needs and not find_spec(needs):
        pytest.skip(f"{needs} is not installed")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(FOLDER / f"{name}.py", run_name="__main__")
    figures = re.findall(r": ([\d.]+)$", capsys.readouterr().out, re.MULTILINE)
    for figure, (least, most) in zip(figures, bounds, strict=True):
        assert least <= float(figure) <= most
    assert [path.name for path in tmp_path.iterdir()] == [written] * bool(written)
