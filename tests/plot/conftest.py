import shutil

import matplotlib
import pytest
from matplotlib import pyplot

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _no_figures_left():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    flags = "enable-unsafe-swiftshader disable-background-networking disable-component-update"
    with api.sync_playwright() as driver:
        arguments = [f"--{flag}" for flag in flags.split()]
        yield (launched := driver.chromium.launch(executable_path=chromium, args=arguments))
        launched.close()
