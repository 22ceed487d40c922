"""One HTML file that holds a map, its columns and the code to explore them."""

import base64
import html
import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from string import Template
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from briskmap.diagnostics import Diagnosis
from briskmap.plot.colors import GRAY, PLAIN, RAMP, Labels, Values, coloring, flat
from briskmap.runtime.arrays import Array
from briskmap.runtime.files import replacing

MOST_CELLS = 40_000_000
"""Browsers cannot hold a page with many more values."""
_NEIGHBOR_CELLS = 5_000_000
_SCRIPTS = "vendor/regl-2.1.1.min.js", "data.js", "view.js", "explorer.js"


@dataclass(frozen=True)
class Page:
    """A self-contained web page. A notebook shows it inline."""

    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as file:
            file.write(self.html.encode())

    def _repr_html_(self) -> str:
        return (
            '<iframe sandbox="allow-scripts allow-downloads" title="Map explorer" '
            f'style="width:100%;height:640px;border:0" srcdoc="{html.escape(self.html)}"></iframe>'
        )


def _deflated(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 1)).decode()


def _packed(values: Array) -> dict[str, str]:
    """The first bytes of all values, then the second bytes and so on, which compresses better."""
    with np.errstate(over="ignore"):
        exact = values.dtype.kind == "f" and np.array_equal(values.astype("f4"), values, True)
    small = values.dtype.kind != "f" and np.can_cast(values.dtype, np.int32)
    kind, dtype = ("Float32", "<f4") if exact else ("Int32", "<i4") if small else ("Float64", "<f8")
    planes = np.ascontiguousarray(values, dtype).reshape(-1, 1).view(np.uint8).T
    return {"kind": kind, "bytes": _deflated(planes.tobytes())}


def _column(name: str, colored: Labels | Values) -> dict[str, Any]:
    if isinstance(colored, Values):
        return {
            "name": name,
            "values": _packed(colored.values),
            "range": [colored.low, colored.high],
        }
    names = _deflated(json.dumps(colored.names).encode())
    codes = _packed(colored.codes.astype(np.int32))
    return {"name": name, "values": codes, "names": names, "palette": colored.palette}


def colorings(columns: Any, n: int) -> dict[str, Labels | Values]:
    """The columns of a mapping or a data frame."""
    if columns is None:
        return {}
    if not isinstance(columns, Mapping):
        if not nw.dependencies.is_into_dataframe(columns):
            raise ValueError("columns must be a data frame, or a dict from names to columns.")
        columns = {each.name: each.to_native() for each in nw.from_native(columns).iter_columns()}
    if n * len(columns) > MOST_CELLS:
        raise ValueError(
            f"A page holds up to {MOST_CELLS:,} values, not {len(columns):,} columns of {n:,}."
        )
    return {str(name): coloring(each, n, f"Column {name!r}") for name, each in columns.items()}


def _asset(name: str) -> str:
    return files("briskmap.plot").joinpath("web", name).read_text("utf-8")


def assemble(
    places: Array,
    given: dict[str, Labels | Values],
    measured: dict[str, Labels | Values],
    neighbors: Array | None,
    row_numbers: Any,
    color: str | None,
    title: str,
    findings: str = "",
    marks: Mapping[int, tuple[float, float]] | None = None,
) -> Page:
    """`given` columns are the user's and `measured` ones ours. `findings` is HTML for the side."""
    n, names = len(places), [*given, *measured]
    if color is not None and color not in names:
        raise ValueError(f"color={color!r} is none of the columns: {', '.join(names)}.")
    numbers = np.arange(n) if row_numbers is None else np.asarray(row_numbers)
    if numbers.shape != (n,) or numbers.dtype.kind not in "iu":
        raise ValueError(f"row_numbers must be {n} whole numbers.")
    if neighbors is not None:
        neighbors = neighbors[:, : max(3, _NEIGHBOR_CELLS // n)].astype(np.int32)
    data = {
        "x": _packed(places[:, 0]),
        "y": _packed(places[:, 1]),
        "rows": _packed(numbers.astype(np.int32)),
        "neighbors": None if neighbors is None else _packed(neighbors),
        "columns": [_column(*each) for each in [*given.items(), *measured.items()]],
        "given": len(given),
        "color": -1 if color is None else names.index(color),
        "marks": marks or {},
        "colors": {"ramp": RAMP, "plain": PLAIN, "gray": GRAY},
    }
    page = Template(_asset("page.html")).substitute(
        title=html.escape(title),
        style=_asset("page.css"),
        findings=findings,
        data=json.dumps(data).replace("<", "\\u003c"),
        license=_asset("vendor/regl-LICENSE"),
        scripts="\n".join(f"<script>{_asset(name)}</script>" for name in _SCRIPTS),
    )
    return Page(page.encode(errors="replace").decode())


def measures(diagnosis: Diagnosis) -> dict[str, Labels | Values]:
    return {
        "reliability": Values(diagnosis.reliability.astype(np.float32), 0, 1),
        "neighbors kept": Values(diagnosis.neighbors_kept_by_row.astype(np.float32), 0, 1),
    }


def explore(
    embedding: Any,
    columns: Any = None,
    *,
    X: Any = None,
    color: str | None = None,
    title: str = "Map",
    row_numbers: Any = None,
    **options: Any,
) -> Page:
    """A page to pan, zoom, search, color and lasso an embedding, with `columns` as hover text.

    With the input `X`, a click shows a row's true neighbors, and reliability is one of the colors.
    `options` are those of `Diagnosis`. `row_numbers` are shown in place of 0, 1, 2 and so on.
    """
    places = flat(embedding)
    given = colorings(columns, len(places))
    if X is None:
        if options:
            raise ValueError(f"{', '.join(options)} can apply only to an input X.")
        return assemble(places, given, {}, None, row_numbers, color, title)
    diagnosis = Diagnosis(X, embedding, **options)
    return assemble(
        places, given, measures(diagnosis), diagnosis.neighbors, row_numbers, color, title
    )
