"""How a scene's image file is read. Studies, `data inspect` and `predict` share these options."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from swathbench.platform.errors import InputError
from swathbench.platform.rasters import Raster, RasterOptions, open_raster, rasters_in
from swathbench.platform.rasters.formats import Shape

_MOST_FILLS_NAMED = 5


@dataclass(frozen=True)
class ImageFile:
    """The options of the `files` dataset that concern its image. `key_option` names the first, for messages."""

    image_key: str | list[str] | None = None
    bands_first: bool = False
    band_axis: Annotated[int | None, Field(ge=1, le=3)] = None
    wavelengths: Sequence[float] | None = None
    scale: float | None = None
    offset: float | None = None
    nodata: float | Literal["none"] | None = None
    alpha: bool | None = None
    key_option: str = "image_key"

    def open(self, path: Path, fits: Callable[[Shape], bool]) -> Raster:
        """Opens the image. `fits` settles its axes where the file does not."""
        return self.applied_to(open_raster(path, 3, replace(self._options, fits=fits)))

    def open_all(self, path: Path) -> list[Raster]:
        """Opens every raster that a file holds."""
        return [self.applied_to(raster) for raster in rasters_in(path, self._options).values()]

    def applied_to(self, raster: Raster) -> Raster:
        """Replaces what the file says with what the user has."""
        bands, count = raster.bands, raster.shape[2]
        if self.wavelengths is not None:
            bands = replace(bands, wavelengths=(), notes=()).with_wavelengths(self.wavelengths, "", count)
            if not bands.wavelengths:
                raise InputError(
                    f"wavelengths should be {count} numbers in nm or µm, one for each band of {raster.name}."
                )
            bands = replace(bands, notes=())
        if self.scale == 0:
            raise InputError("scale cannot be 0.")
        if self.scale is not None or self.offset is not None:
            # A file's offset is in the units of its own scale.
            scale = (bands.scale or 1) if self.scale is None else self.scale
            bands = bands.with_scaling(scale, self.offset or 0, count)
        if self.nodata is not None:
            raster = replace(raster, nodata=() if self.nodata == "none" else (self.nodata,))
        return replace(raster, bands=bands)

    @property
    def _options(self) -> RasterOptions:
        if self.bands_first and self.band_axis not in (None, 1):
            raise InputError("give bands_first or band_axis, not both.")
        axis = 1 if self.bands_first else self.band_axis
        return RasterOptions(self.image_key, self.key_option, None if axis is None else axis - 1, self.alpha)


def fill_note(fills: Collection[float]) -> list[str]:
    """Words the undeclared fills that were found, if any."""
    listed = ", ".join(f"{fill:g}" for fill in sorted(fills)[:_MOST_FILLS_NAMED])
    return [f"Undeclared fills, taken as no data: {listed}. Set nodata if that is wrong."] if fills else []
