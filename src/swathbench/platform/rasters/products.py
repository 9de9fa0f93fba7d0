"""What PRISMA's and NEON's files say in their own way. EMIT follows the conventions that `variables` reads."""

import re
from dataclasses import replace

import numpy as np

from swathbench.platform.rasters.arrays import ArrayFile, decoded
from swathbench.platform.rasters.georeference import Georeference
from swathbench.platform.rasters.raster import Raster

_PRISMA_CUBE = re.compile(r"HDFEOS/SWATHS/PRS_L\w+_H(CO|RC)/Data Fields/(VNIR|SWIR)_Cube")
_NEON_CUBE = re.compile(r"([^/]+/Reflectance)/Reflectance_Data")
_PRISMA_TOP = 65535


def main_arrays(file: ArrayFile) -> list[str]:
    """The arrays that make a product's image: NEON's reflectance, or PRISMA's two co-registered cubes."""
    prisma = [name for name in file.grids if _PRISMA_CUBE.fullmatch(name) and "_HCO/" in name]
    neon = [name for name in file.grids if _NEON_CUBE.fullmatch(name)]
    return sorted(prisma, reverse=True) or (neon if len(neon) == 1 else [])


def band_axis(name: str) -> int | None:
    """Where a product's cube has its bands."""
    if _PRISMA_CUBE.fullmatch(name):
        return 1
    return 2 if _NEON_CUBE.fullmatch(name) else None


def described(file: ArrayFile, name: str, raster: Raster) -> Raster:
    """Adds a product's own metadata."""
    if match := _PRISMA_CUBE.fullmatch(name):
        return _prisma(file, match[2].title(), raster)
    if match := _NEON_CUBE.fullmatch(name):
        return _neon(file, match[1], raster)
    return raster


def _prisma(file: ArrayFile, part: str, raster: Raster) -> Raster:
    from rasterio import Affine
    from rasterio.crs import CRS

    root, bands, (rows, columns, count) = file.groups[""], raster.bands, raster.shape
    if f"List_Cw_{part}" in root:
        bands = bands.with_wavelengths(root[f"List_Cw_{part}"], "nm", count)
        flags = np.asarray(root[f"List_Cw_{part}"]) * root.get(f"List_Cw_{part}_Flags", 1)
        bands = bands.with_good_flags(flags, count)
    if f"L2Scale{part}Max" in root:
        low, high = root[f"L2Scale{part}Min"], root[f"L2Scale{part}Max"]
        bands = bands.with_scaling((high - low) / _PRISMA_TOP, low, count)
    elif f"ScaleFactor_{part}" in root:
        bands = bands.with_scaling(1 / root[f"ScaleFactor_{part}"], -root.get(f"Offset_{part}", 0), count)
    raster = replace(raster, bands=bands, nodata=raster.nodata or (0,))
    corners = [root.get(f"Product_{corner}corner_{way}ing") for corner in ("UL", "LR") for way in ("east", "north")]
    if "Epsg_Code" not in root or None in corners:
        return raster
    # The corners are the centres of the outermost pixels, in float32, so the pixel size is rounded.
    west, north, east, south = np.array(corners, float)
    across, down = round((east - west) / (columns - 1), 2), round((south - north) / (rows - 1), 2)
    transform = Affine(across, 0, west - across / 2, 0, down, north - down / 2)
    return replace(raster, georeference=Georeference(CRS.from_epsg(int(root["Epsg_Code"])), transform), control=None)


def _neon(file: ArrayFile, group: str, raster: Raster) -> Raster:
    from rasterio import Affine
    from rasterio.crs import CRS

    divisor = float(file.arrays[f"{group}/Reflectance_Data"].attributes.get("Scale_Factor", 1))
    bands, wavelengths = raster.bands.with_scaling(1 / divisor, 0, raster.shape[2]), np.array(raster.bands.wavelengths)
    absorbed = np.zeros(len(wavelengths), bool)
    for key, window in file.groups[group].items():
        if re.fullmatch(r"Band_Window_\d_Nanometers", key):
            absorbed |= (wavelengths >= window[0]) & (wavelengths <= window[1])
    raster = replace(raster, bands=replace(bands, bad=tuple(np.flatnonzero(absorbed).tolist())))

    def text(name: str) -> str:
        array = file.arrays.get(f"{group}/Metadata/Coordinate_System/{name}")
        return str(decoded(array.values())).strip() if array else ""

    if not (map_info := text("Map_Info")):
        return raster
    # As in ENVI: the projection, a pixel counted from 1, the position of its corner, and the pixel size.
    column, row, east, north, across, down = map(float, map_info.split(",")[1:7])
    transform = Affine.translation(east, north) @ Affine.scale(across, -down) @ Affine.translation(1 - column, 1 - row)
    if rotation := re.search(r"rotation\s*=\s*(-?[\d.]+)", map_info, re.IGNORECASE):
        transform = Affine.rotation(float(rotation[1]), (east, north)) @ transform
    crs = f"EPSG:{text('EPSG Code')}" if text("EPSG Code") else text("Coordinate_System_String") or text("Proj4")
    return replace(raster, georeference=Georeference(CRS.from_user_input(crs) if crs else None, transform))
