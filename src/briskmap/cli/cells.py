"""From a text file or a sheet to its cells as text, one frame row for each spreadsheet row."""

import csv
import io
import json
import re
import sys
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import polars as pl
import psutil

_COMPRESSED = {
    rb"\x1f\x8b": "gzip",
    rb"BZh\d1AY": "bz2",
    rb"\xfd7zXZ": "lzma",
    rb"\x28\xb5\x2f\xfd": "compression.zstd",
}
_SEPARATORS = ["\t", ";", "|", ",", " "]
_HEAD = 60


def _whole(stream: Any, name: object) -> bytes:
    """Cells take several times the memory of their text, so that may fill a sixth of it."""
    limit, chunks = psutil.virtual_memory().total // 6, []
    while chunk := stream.read(1 << 26):
        chunks.append(chunk)
        if sum(map(len, chunks)) > limit:
            raise MemoryError(
                f"{name} holds over {limit / 1e9:.1f} GB of text. Use Parquet or npy."
            )
    return b"".join(chunks)


def _text(path: Path, encoding: str | None) -> str:
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
        data = _whole(file, path)
    if data.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        # macOS adds hidden files to an archive.
        members = [each for each in archive.namelist() if not re.search(r"(^|/)\.|/$", each)]
        if len(members) != 1:
            raise ValueError(f"{path} holds {len(members)} files. Unpack it, and name one of them.")
        data = _whole(archive.open(members[0]), path)
    for magic, module in _COMPRESSED.items():
        if re.match(magic, data):
            data = _whole(import_module(module).open(io.BytesIO(data)), path)
    try:
        # json's function goes by the byte-order mark, and is UTF-8 without one.
        text = io.TextIOWrapper(io.BytesIO(data), encoding or json.detect_encoding(data)).read()
        return text.removeprefix("\ufeff")
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding or 'UTF-8'} text. If it is a table, name its encoding: "
            "a file from Western European Windows needs --encoding cp1252."
        ) from error


def _separator(head: list[str]) -> str:
    """The separator of the longest last stretch of lines that has one, which leaves out a title."""
    sniffer = csv.Sniffer()
    sniffer.preferred = _SEPARATORS
    # The sniffer is quick and sure where only the separators are left to count.
    lines = re.sub(r'"[^"]*"|[^"\t;|, \n]+|"', "x", "".join(head)).splitlines()
    lines = [re.sub(" +", " ", line.strip(" ")) for line in lines if line.strip()]
    for separators in _SEPARATORS[:-1], _SEPARATORS[-1:]:
        for start in range(min(12, len(lines))):
            with suppress(csv.Error):
                return sniffer.sniff("\n".join(lines[start:]), "".join(separators)).delimiter
    return ","


def _frame(rows: Iterable[Sequence[str]]) -> pl.DataFrame:
    columns = zip_longest(*rows)
    return pl.DataFrame([pl.Series(str(at), each, pl.String) for at, each in enumerate(columns)])


def text_cells(path: Path, separator: str | None, encoding: str | None) -> pl.DataFrame:
    text = _text(path, encoding)
    head = [each[0] for each in islice(re.finditer(r".*\n|.+", text), _HEAD)]
    separator = separator or _separator(head)
    if separator == " ":
        text = re.sub(r"(?m)^# ", "", text)  # as np.savetxt starts its header
    csv.field_size_limit(2**31 - 1)
    if separator != " " and f'{separator} "' not in "".join(head) and not text.startswith("\n"):
        width = max(map(len, csv.reader(head, delimiter=separator)), default=0)
        schema = dict.fromkeys(map(str, range(width)), pl.String)
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                text.encode(),
                has_header=False,
                separator=separator,
                schema=schema,
                missing_columns="insert",
            )
    # Python's reader is slower, but takes padding, stray quotes and rows of any length.
    rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return _frame(rows)


def _cell_text(value: Any) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def sheet_cells(path: Path, sheet: str | None) -> tuple[pl.DataFrame, list[str]]:
    """The cells of one sheet, and a note on which it is if the file has several."""
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        if sheet is not None and sheet not in names:
            raise ValueError(f"{path} has no sheet {sheet!r}, only {', '.join(map(repr, names))}.")
        sheets = (
            book.get_sheet_by_name(n, load_merged_cells=False) for n in names if sheet in (None, n)
        )
        chosen = max(sheets, key=lambda each: each.height * each.width)  # and not a cover sheet
    rows = chosen.to_python(skip_empty_area=False)
    notes = [f"Read the sheet {chosen.name!r}. --sheet chooses another."] * (len(names) > 1)
    return _frame([_cell_text(value) for value in row] for row in rows), notes
