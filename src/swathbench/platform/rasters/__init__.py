"""Images, labels and masks in files. Opening one reads its header alone, and imports only its format's library."""

from swathbench.platform.rasters.formats import grids_among, open_raster, stored_arrays
from swathbench.platform.rasters.raster import Georeference, Raster

__all__ = ["Georeference", "Raster", "grids_among", "open_raster", "stored_arrays"]
