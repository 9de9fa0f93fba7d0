"""ENVI's headers: what they say beyond what GDAL reads, and a form of them that GDAL reads whole."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from swathbench.platform.errors import InputError
from swathbench.platform.rasters.bands import Bands
from swathbench.platform.rasters.failures import leading_bytes

_FIELD = re.compile(r"^([^=\n]+)=[ \t]*(\{[^}]*\}?|[^\n]*)", re.MULTILINE)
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

    @contextmanager
    def tidied_beside(self, data: Path) -> Iterator[Path]:
        """Yields a temporary link to the data, beside a header of short lines without a byte-order mark."""
        with tempfile.TemporaryDirectory() as folder:
            link = Path(folder, data.name)
            for ending in ("", ".aux.xml", ".msk"):
                if (file := Path(f"{data}{ending}")).exists():
                    Path(f"{link}{ending}").symlink_to(file.resolve())
            Path(f"{link}.hdr").write_text(self._tidied, "utf-8")
            yield link

    @cached_property
    def _tidied(self) -> str:
        # With a wavelength for each band, GDAL would spend most of each window's time on describing bands.
        kept = (f"{name} = {value}" for name, value in self.fields.items() if name not in ("wavelength", "band names"))
        return "\n".join(["ENVI", *(line for field in kept for line in _LINE.findall(field))]) + "\n"

    def _for_each_band(self, name: str, count: int) -> list[float]:
        items = self.listed(name)
        try:
            if len(items) in (0, 1, count):
                return [float(item) for item in items]
        except ValueError:
            pass
        raise InputError(f"in {self.path} '{name}' is not {count} numbers, one for each band.")
