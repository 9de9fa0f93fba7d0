"""Images, labels and masks in files. Opening one reads its header alone, and imports only its format's library."""

from swathbench.platform.rasters.bands import Bands
from swathbench.platform.rasters.formats import RasterOptions, open_raster, raster_files, rasters_in
from swathbench.platform.rasters.georeference import ControlPoints, Georeference, Grid
from swathbench.platform.rasters.raster import Legend, Raster

__all__ = [
    "Bands",
    "ControlPoints",
    "Georeference",
    "Grid",
    "Legend",
    "Raster",
    "RasterOptions",
    "open_raster",
    "raster_files",
    "rasters_in",
]
