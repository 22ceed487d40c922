"""The container of a saved model: a tree of plain values and arrays in an uncompressed ZIP file.

`model.json` holds the tree, in which an array is `{"$array": member}`. Each array is a `.npy`
member that starts on a 64-byte boundary, so that it can be mapped into memory where it lies.
"""

import io
import json
import os
import struct
import zipfile
import zlib
from typing import Any

import numpy as np

from briskmap.runtime.arrays import Array
from briskmap.runtime.files import replacing

_TREE = "model.json"
_HEADER, _ZIP64_FIELD = 30, 20  # bytes in a member's local header, besides its name and padding
_PADDING_ID = 0xD935


def write(path: str | os.PathLike[str], tree: Any) -> None:
    arrays: dict[str, Array] = {}

    def stand_in(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            raise ValueError(f"A saved model holds numbers, text and arrays, but not {value!r}.")
        arrays[name := f"{len(arrays)}.npy"] = value
        return {"$array": name}

    text = json.dumps(tree, default=stand_in, indent=1)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_TREE), text)
        for name, array in arrays.items():
            member = zipfile.ZipInfo(name)
            padding = -(file.tell() + _HEADER + len(name) + _ZIP64_FIELD + 4) % 64
            member.extra = struct.pack("<HH", _PADDING_ID, padding) + bytes(padding)
            with archive.open(member, "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, np.asarray(array, order="C"), (1, 0), False)


def read(path: str | os.PathLike[str]) -> Any:
    """The tree, with its arrays mapped copy-on-write. Each member's checksum is verified."""
    with open(path, "rb") as file, zipfile.ZipFile(file) as archive:
        whole = np.asarray(np.memmap(file, np.uint8, "c"))

        def content(name: str) -> Array:
            member = archive.getinfo(name)
            start = member.header_offset + _HEADER
            start += sum(struct.unpack_from("<HH", whole.data, start - 4))
            found = whole[start : start + member.file_size]
            if member.compress_type != zipfile.ZIP_STORED or zlib.crc32(found.data) != member.CRC:
                raise zipfile.BadZipFile(f"the checksum of {name} is wrong")
            return found

        def resolve(node: dict[str, Any]) -> Any:
            if "$array" not in node:
                return node
            found = content(node["$array"])
            header = io.BytesIO(found[:4096].tobytes())
            np.lib.format.read_magic(header)
            shape, fortran, dtype = np.lib.format.read_array_header_1_0(header)
            if fortran or dtype.kind not in "biuf":
                raise zipfile.BadZipFile(f"{node['$array']} is not an array of numbers")
            return found[header.tell() :].view(dtype).reshape(shape)

        return json.loads(content(_TREE).tobytes(), object_hook=resolve)
