"""The manual names all that is public, with true signatures, and its links lead somewhere."""

import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

import briskmap

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = "briskmap", "briskmap.diagnostics", "briskmap.plot", "briskmap.scanpy"
OF_UMAP = "fitting", "variants", "switching"
PARAMETER_PAGES = {
    "UMAP": OF_UMAP,
    "AlignedUMAP": ("aligned", *OF_UMAP),
    "ParametricUMAP": ("parametric", *OF_UMAP),
}
"""For the estimators whose signatures are too long to print."""


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))


def spans(text):
    return set(re.findall(r"`([^`]+)`", text))


API = prose(ROOT / "docs" / "api.md")


def section(title):
    """The reference under this heading, with its subsections, or "" if there is none."""
    found = re.search(rf"(?ms)^(#+) {re.escape(title)}\n(.*?)(?=^(?!\1#)#+ |\Z)", API)
    return found[2] if found else ""


def call(name, function):
    """A signature as the reference writes it: without `self` or types."""
    given = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return name + str(inspect.Signature(bare)).replace("'", '"')


def members(cls):
    """A class's own methods, properties, fields and fitted attributes."""
    for name, value in vars(cls).items():
        if name.startswith("_") or re.fullmatch(r"set_\w+_request", name):
            continue
        if inspect.isfunction(value):
            yield call(name, value)
        elif hasattr(value, "__get__"):
            yield name
    if hasattr(cls, "fit"):
        fitted = re.findall(r'(?:self\.|")([a-z]\w*[a-z]_)\b', inspect.getsource(cls))
        yield from set(fitted) - spans(API.partition("\n## ")[0])
    elif dataclasses.is_dataclass(cls):
        yield from (each.name for each in dataclasses.fields(cls))


@pytest.mark.parametrize("home", MODULES)
def test_the_reference_has_every_public_name(home):
    module, missing = import_module(home), []
    for name in module.__all__:
        value, own = getattr(module, name), section(name)
        wanted = [*members(value)] if inspect.isclass(value) else []
        if inspect.isfunction(value) or (own and name not in PARAMETER_PAGES):
            wanted.append(call(name, value))
        elif not own:
            wanted.append(name)
        missing += [f"{name}: {each}" for each in wanted if each not in spans(own or section(home))]
    assert not missing


@pytest.mark.parametrize("name", PARAMETER_PAGES)
def test_every_parameter_is_explained(name):
    text = "".join(prose(ROOT / "docs" / f"{page}.md") for page in PARAMETER_PAGES[name])
    named = {span.partition("=")[0] for span in spans(text)}
    assert not inspect.signature(getattr(briskmap, name)).parameters.keys() - named


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]+`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken
