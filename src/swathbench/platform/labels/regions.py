"""ENVI's text export of regions of interest.

Lines that start with `;` give each region's name, colour and number of points. Every other line is a point: its number,
column and row, counted from 1.
"""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from swathbench.platform.errors import InputError
from swathbench.platform.io.inputs import note_input
from swathbench.platform.rasters.failures import explaining_failure
from swathbench.platform.rasters.raster import Colour

_SIGNATURE = re.compile(rb"\W*;\W*(ENVI\W+Output|Number)\W+of\W+ROIs")


def is_region_list(start: bytes) -> bool:
    """Whether a file that starts with these bytes is one."""
    return bool(_SIGNATURE.match(start))


@dataclass(frozen=True)
class Regions:
    """The `points` are rows and columns from 0, and `members` has each one's region. `shape` is the image's."""

    path: Path
    shape: tuple[int, int] | None
    names: list[str]
    colours: list[Colour]
    points: np.ndarray
    members: np.ndarray

    @classmethod
    def read(cls, path: Path) -> Self:
        """Reads the text file, or a zip of it."""
        note_input(path)
        with explaining_failure(path):
            content = _content(path).decode("utf-8-sig", "replace")
        text = "\n".join(" ".join(line.split()) for line in content.splitlines())

        def fields(name: str) -> list[str]:
            return [value.strip() for value in re.findall(rf"^; ?{name} ?:(.*)$", text, re.MULTILINE)]

        if re.search(r"^;.*File X", text, re.MULTILINE):
            raise InputError(
                f"{path} is ENVI's CSV export of regions, which does not say whether it counts pixels from 0 or 1. "
                "Export the regions as a shapefile."
            )
        lines = [line.replace(",", " ").split() for line in text.splitlines() if not line.startswith(";")]
        try:
            counts = [int(count) for count in fields("ROI npts")]
            points = np.array([(int(line[2]) - 1, int(line[1]) - 1) for line in lines if line], int).reshape(-1, 2)
            sizes = [[int(side) for side in size.split("x")] for size in fields("File Dimension")]
            colours = [[int(channel) for channel in re.findall(r"\d+", it)] for it in fields("ROI rgb value")]
            shape = (sizes[0][1], sizes[0][0]) if sizes else None
            triples = [(red, green, blue) for red, green, blue in colours]
        except (ValueError, IndexError) as error:
            raise InputError(f"{path} is not ENVI's list of regions, with the columns ID, X and Y: {error}") from None
        if not counts or sum(counts) != len(points) or len(fields("ROI name")) != len(counts):
            raise InputError(
                f"{path} announces {sum(counts):,} points in {len(counts)} regions, but lists {len(points):,}. "
                "It is cut short, or has been edited."
            )
        return cls(path, shape, fields("ROI name"), triples, points, np.repeat(np.arange(len(counts)), counts))

    def check_within(self, shape: tuple[int, ...]) -> None:
        """Refuses regions that were drawn on an image of another size."""
        if self.shape not in (None, shape[:2]) or ((self.points < 0) | (self.points >= shape[:2])).any():
            drawn_on = f"an image of {self.shape}" if self.shape not in (None, shape[:2]) else "a larger image"
            raise InputError(f"the regions of {self.path} were drawn on {drawn_on}, but this one is {shape[:2]}.")


def _content(path: Path) -> bytes:
    if path.suffix.lower() != ".zip":
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.lower().endswith(".txt") and "__MACOSX" not in name]
        if not names:
            raise InputError(f"{path} holds no .txt file of regions.")
        return archive.read(names[0])
