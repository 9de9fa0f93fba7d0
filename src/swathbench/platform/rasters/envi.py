"""ENVI's headers: what they say beyond what GDAL reads, and a form of them that GDAL reads whole."""

import gzip
import re
import shutil
import tempfile
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from swathbench.platform.errors import InputError
from swathbench.platform.rasters.bands import Bands
from swathbench.platform.rasters.failures import explaining_failure, leading_bytes

_FIELD = re.compile(r"^([^=\n]+)=[ \t]*(\{[^}]*\}?|[^\n]*)", re.MULTILINE)
# `EnviHeader.bands` reads the first two, with which GDAL would spend long on describing each band.
_NOT_FOR_GDAL = ("wavelength", "band names", "file compression")
_LAYOUT = ("samples", "lines", "bands")
# GDAL stops reading a header, without an error, at a line of 10,000 characters.
_LINE = re.compile(r".{1,2000}(?:,|$)|.{1,2000}")


@dataclass(frozen=True)
class EnviHeader:
    """A header's fields by their names in lower case."""

    path: Path
    fields: dict[str, str]

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """Returns None for another program's .hdr file."""
        if not re.match(rb"(\xef\xbb\xbf)?\s*ENVI", start := leading_bytes(path)):
            if b"E\0N\0V\0I" in start:
                raise InputError(f"{path} is saved as UTF-16. Save it as UTF-8.")
            return None
        lines = [line.strip() for line in path.read_text("utf-8-sig", "replace").split("\n")]
        text = "\n".join(line for line in lines if not line.startswith(";"))
        fields = {}
        for name, value in _FIELD.findall(text):
            if value.startswith("{") and (not value.endswith("}") or re.search(r"\n[\w ]+=\s*\{", value)):
                raise InputError(f"in {path} the list of '{name.strip()}' has no closing brace.")
            fields[" ".join(name.casefold().replace("_", " ").split())] = " ".join(value.split())
        return cls(path, fields)

    @classmethod
    def beside(cls, data: Path) -> Self | None:
        """Finds `x.img.hdr` or `x.hdr` for `x.img`, in the order in which GDAL does."""
        for stem in (data.name, data.stem):
            for path in (data.with_name(f"{stem}.hdr"), data.with_name(f"{stem}.HDR")):
                if path.is_file():
                    return cls.read(path)
        return None

    @property
    def describes_tiff(self) -> bool:
        """Whether the data file is a TIFF, which has its own layout."""
        return "tiff" in self.fields.get("file type", "").casefold()

    def listed(self, name: str) -> list[str]:
        """The items of a list in braces."""
        return [item.strip() for item in self.fields.get(name, "").strip("{}, ").split(",") if item.strip()]

    def number(self, name: str) -> float | None:
        """A field that holds one number."""
        if not self.fields.get(name):
            return None
        try:
            return float(self.fields[name].strip("{}"))
        except ValueError:
            raise InputError(f"in {self.path} '{name}' is '{self.fields[name][:40]}', not a number.") from None

    def check_layout(self) -> None:
        """Refuses what GDAL would silently replace with a default."""
        for name in (*_LAYOUT, "data type"):
            if not self.number(name):
                raise InputError(f"{self.path} does not give '{name}'. Add it, or get the header again.")
        if self.number("byte order") not in (None, 0, 1):
            raise InputError(f"in {self.path} 'byte order' is {self.fields['byte order']}, not 0 or 1.")
        if (interleave := self.fields.get("interleave", "bsq")).casefold() not in ("bsq", "bil", "bip"):
            raise InputError(f"in {self.path} 'interleave' is '{interleave}', not bsq, bil or bip.")

    def bands(self, count: int) -> Bands:
        """Reads wavelengths, the bad-band list and the scaling."""
        bands = Bands(units=self.fields.get("data units", ""))
        if wavelengths := self.listed("wavelength"):
            bands = bands.with_wavelengths(wavelengths, self.fields.get("wavelength units", ""), count)
        else:
            bands = bands.with_wavelengths_in(names if len(names := self.listed("band names")) == count else [])
        if flags := self.listed("bbl"):
            bands = bands.with_good_flags(flags, count)
        gain, offset = (self._for_each_band(f"data {name} values", count) for name in ("gain", "offset"))
        divisor = self.number("reflectance scale factor") or 1
        return bands.with_scaling(np.divide(gain or 1, divisor), np.divide(offset or 0, divisor), count)

    def _for_each_band(self, name: str, count: int) -> list[float]:
        items = self.listed(name)
        try:
            if len(items) in (0, 1, count):
                return [float(item) for item in items]
        except ValueError:
            pass
        raise InputError(f"in {self.path} '{name}' is not {count} numbers, one for each band.")


class TidyCopy:
    """A temporary link to ENVI data, beside a header of short lines without a byte-order mark.

    Compressed data is unpacked there instead, since GDAL would unpack it again for each line that it seeks.
    """

    def __init__(self, data: Path, header: EnviHeader) -> None:
        folder = tempfile.mkdtemp(prefix="swathbench-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path = Path(folder, "data")
        if header.number("file compression"):
            with explaining_failure(data), gzip.open(data) as packed, self.path.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
        for ending in ("", ".aux.xml", ".msk"):
            original, link = Path(f"{data}{ending}"), Path(f"{self.path}{ending}")
            if original.exists() and not link.exists():
                try:
                    link.symlink_to(original.resolve())
                except OSError:  # Windows lets only some users make links
                    shutil.copyfile(original, link)
        fields = [f"{name} = {value}" for name, value in header.fields.items() if name not in _NOT_FOR_GDAL]
        lines = ["ENVI", *(line for field in fields for line in _LINE.findall(field))]
        self.path.with_suffix(".hdr").write_text("\n".join(lines) + "\n", "utf-8")
