"""Refuses a file whose size is not what its header describes. GDAL would read zeros, noise or fewer pages."""

import math
import os
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np

from swathbench.platform.errors import InputError
from swathbench.platform.rasters.envi import EnviHeader

# For each of GDAL's drivers: its header's suffix, and where that gives the number of bytes before the data.
_SEPARATE_HEADERS = {
    "EHdr": (".hdr", "skipbytes"),
    "GenBin": (".hdr", None),
    "ERS": (".ers", "headeroffset"),
    "PAux": (".aux", r"chan_definition-1\W+\w+"),
    "RRASTER": (".grd", None),
    "ISCE": (".xml", None),
    "ROI_PAC": (".rsc", None),
    "RST": (".rdc", None),
    "SAGA": (".sgrd", "datafile_offset"),
}
_ERDAS_HEADER_BYTES = 128
_BIG_TIFF = 43


def check_envi_size(data: Path, header: EnviHeader, file: Any) -> None:
    """Checks ENVI data, whose `TidyCopy` rasterio has opened."""
    expected = _data_bytes(file) + int(header.number("header offset") or 0)
    expected += file.height * sum(int(padding) for padding in header.listed("major frame offsets"))
    _compare(data, Path(file.name).stat().st_size, expected, file)


def check_raw_size(file: Any) -> None:
    """Checks another raw format that rasterio has opened. The rest raise an error where their data ends."""

    def likeness_to_data(path: Path) -> tuple[bool, bool, int]:
        """The data is the file that was opened, unless that is the header."""
        return path == Path(file.name), path.suffix.lower() != ".prj", path.stat().st_size

    paths = [Path(name) for name in file.files if not name.lower().endswith((".aux.xml", ".ovr", ".msk"))]
    if file.driver == "LAN":
        size = paths[0].stat().st_size
        if size != _ERDAS_HEADER_BYTES + _data_bytes(file) // 2:  # four bits a pixel
            _compare(paths[0], size, _ERDAS_HEADER_BYTES + _data_bytes(file), file)
    elif file.driver in _SEPARATE_HEADERS:
        suffix, offset_field = _SEPARATE_HEADERS[file.driver]
        header = "".join(path.read_text("latin-1") for path in paths if path.suffix.lower() == suffix)
        data = max((path for path in paths if path.suffix.lower() != suffix), key=likeness_to_data)
        _compare(data, data.stat().st_size, _field(header, offset_field) + _padded_bytes(file, header), file)


def check_tiff_pages(path: Path) -> None:
    """Follows a TIFF's chain of pages. GDAL takes one that is past the end of the file for the last."""
    with path.open("rb") as file:
        order = "<" if file.read(2) == b"II" else ">"

        def number(code: str) -> int:
            content = file.read(struct.calcsize(order + code))
            if len(content) < struct.calcsize(order + code):
                raise InputError(f"{path} is cut short: the description of a page is past its end.")
            return struct.unpack(order + code, content)[0]

        is_big = number("H") == _BIG_TIFF
        count, offset, entry_bytes = ("Q", "Q", 20) if is_big else ("H", "I", 12)
        file.seek(8 if is_big else 4)
        seen = {0}
        while (page := number(offset)) not in seen:
            seen.add(page)
            file.seek(page)
            file.seek(number(count) * entry_bytes, os.SEEK_CUR)


def _data_bytes(file: Any) -> int:
    return file.height * file.width * sum(np.dtype(dtype).itemsize for dtype in file.dtypes)


def _padded_bytes(file: Any, header: str) -> int:
    if 0 < (bits := _field(header, "nbits")) < 8:
        return file.height * file.count * math.ceil(file.width * bits / 8)
    row_bytes = _field(header, "totalrowbytes")
    if row_bytes * file.height > _data_bytes(file) or _field(header, "bandgapbytes"):
        raise InputError(f"{file.name} has padding between its rows or bands, which GDAL ignores. Save it as GeoTIFF.")
    return _data_bytes(file)


def _field(header: str, name: str | None) -> int:
    match = name and re.search(rf"{name}\W+(\d+)", header, re.IGNORECASE)
    return int(match[1]) if match else 0


def _compare(data: Path, size: int, expected: int, file: Any) -> None:
    described = f"{file.height}×{file.width}×{file.count} {file.dtypes[0]}"
    sizes = f"{data} has {size:,} bytes, but its header describes {expected:,} ({described})"
    if size < expected:
        raise InputError(f"{sizes}. It is cut short, or the header's size or data type is wrong.")
    if size > expected:
        ratio = f", {size // expected} times as many" if size % expected == 0 else ""
        raise InputError(f"{sizes}: the file is longer{ratio}. Check the header's data type, size and offset.")
