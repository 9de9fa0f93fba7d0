"""Writes a GeoTIFF of one band on a scene's grid, a strip at a time."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from swathbench.platform.errors import InputError
from swathbench.platform.io.outputs import Outputs
from swathbench.platform.rasters.gdal import gdal_settings
from swathbench.platform.rasters.georeference import Grid
from swathbench.platform.rasters.legends import legend_sidecar
from swathbench.platform.rasters.raster import Legend

_VERIFIED_PIXELS = 1 << 20


def check_geotiff(path: Path, outputs: Outputs) -> None:
    """Refuses a file that may not be replaced. What a GIS has put beside an earlier map is replaced with it."""
    outputs.check_with_sidecars(path, [Path(f"{path}.aux.xml"), Path(f"{path}.ovr")])


@contextmanager
def writing_geotiff(
    path: Path, grid: Grid, dtype: str, nodata: float, outputs: Outputs, legend: Legend | None = None
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that appends rows."""
    import rasterio
    from rasterio.errors import RasterioError

    check_geotiff(path, outputs)
    height, width, _ = grid.shape
    layout = {"height": height, "width": width, "count": 1, "dtype": dtype, "nodata": nodata}
    layout |= {"compress": "deflate", "bigtiff": "if_safer", **_placement(grid)}
    top = checksum = 0

    def append(rows: np.ndarray) -> None:
        nonlocal top, checksum
        rows = np.ascontiguousarray(rows, dtype)
        file.write(rows, 1, window=((top, top + len(rows)), (0, width)))
        top, checksum = top + len(rows), zlib.crc32(rows.data, checksum)

    with outputs.drafting(path) as draft, gdal_settings():
        extras = Path(f"{draft}.aux.xml")  # where GDAL puts what GeoTIFF cannot hold, such as some CRSs
        try:
            with rasterio.open(draft, "w", "GTiff", **layout) as file:
                if legend and dtype != "uint32":  # which GeoTIFF has no colour table for
                    file.write_colormap(1, {code: (*colour, 255) for code, colour in legend.colours.items()})
                if legend:
                    file.update_tags(1, **{f"class_{code}": name for code, name in legend.names.items()})
                yield append
            is_whole = _checksum(draft) == checksum
            sidecar = extras.read_bytes() if extras.exists() else b""
        except RasterioError:
            is_whole = False
        finally:
            extras.unlink(missing_ok=True)
        if not is_whole:
            raise InputError(f"cannot write {path}: it was not stored whole, as happens when the disk is full.")
    if legend:
        sidecar = legend_sidecar(legend, sidecar)
    if sidecar:
        outputs.write(Path(f"{path}.aux.xml"), sidecar)
    stale = [Path(f"{path}.ovr")] if sidecar else [Path(f"{path}.ovr"), Path(f"{path}.aux.xml")]
    outputs.remove(file for file in stale if file.exists())


def _placement(grid: Grid) -> dict[str, Any]:
    """A GeoTIFF holds a transform or control points, and RPCs beside either."""
    from rasterio.crs import CRS

    placement = grid.georeference._asdict() if grid.georeference else {}
    if grid.control and grid.control.points and not placement:
        placement = {"gcps": grid.control.points, "crs": grid.control.crs or CRS()}
    return placement | ({"rpcs": grid.control.rpcs} if grid.control and grid.control.rpcs else {})


def _checksum(path: Path) -> int:
    """The file is read back, because GDAL does not always report a full disk."""
    import rasterio

    with rasterio.open(path, driver="GTiff") as file:
        height, width = file.shape
    checksum, step = 0, max(1, _VERIFIED_PIXELS // width)
    for top in range(0, height, step):
        with rasterio.open(path, driver="GTiff") as file:  # anew, which empties GDAL's cache
            checksum = zlib.crc32(file.read(1, window=((top, min(top + step, height)), (0, width))), checksum)
    return checksum
