"""Lists the arrays of NumPy, MATLAB, HDF5 and NetCDF files, with what each file says about them."""

import math
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from swathbench.platform.errors import InputError
from swathbench.platform.rasters.failures import unknown_format

_MATLAB_NUMBERS = ("double", "single", "logical", "sparse", *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)))
_MAPPED_BYTES = 32 << 20
_NOT_A_VARIABLE = "This is a netCDF dimension but not"


@dataclass(frozen=True)
class StoredArray:
    """One array of a file. `get` takes a tuple of slices, or an empty one for all of it.

    `axes` has the names of its dimensions, and `block` the size that is cheapest to read, if the file has them.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    get: Callable[[tuple[Any, ...]], Any]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    axes: tuple[str, ...] = ()
    block: tuple[int, ...] = ()

    @property
    def is_grid(self) -> bool:
        """Whether it can be an image or labels."""
        return self.dtype.kind in "biuf" and len(self.shape) in (2, 3) and min(self.shape) > 0

    def values(self) -> np.ndarray:
        """Reads it all, as a vector."""
        return np.ravel(self.get(()))

    def squeezed(self) -> "StoredArray":
        """Drops the axes of length 1, such as a single time, or the one that MATLAB gives a vector."""
        kept = [axis for axis, length in enumerate(self.shape) if length != 1]
        if len(kept) == len(self.shape):
            return self

        def get(window: tuple[Any, ...]) -> Any:
            slices = dict(zip(kept, window, strict=False))
            values = self.get(tuple(slices.get(axis, slice(None)) for axis in range(len(self.shape))))
            return np.reshape(values, [np.shape(values)[axis] for axis in kept])

        def of_kept(values: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(values[axis] for axis in kept) if values else ()

        return replace(self, shape=of_kept(self.shape), get=get, axes=of_kept(self.axes), block=of_kept(self.block))


@dataclass(frozen=True)
class ArrayFile:
    """A file's arrays by their paths, and the attributes of its groups. The root's path is empty.

    `bands_last` says that the format is documented as rows × columns × bands.
    """

    path: Path
    format: str
    arrays: dict[str, StoredArray]
    groups: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    bands_last: bool = False

    @property
    def grids(self) -> dict[str, StoredArray]:
        """The arrays that can be images or labels."""
        return {name: array for name, array in self.arrays.items() if array.is_grid}

    def nearest_first(self, name: str) -> list[str]:
        """The arrays' paths, by how many groups or structs each shares with one of them."""

        def shared(other: str) -> int:
            pairs = zip(re.split("[/.]", name), re.split("[/.]", other), strict=False)
            return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

        return sorted(self.arrays, key=shared, reverse=True)


def open_array_file(path: Path, start: bytes, dimensions: int | None) -> ArrayFile | None:
    """Lists a file's arrays, given its first bytes. Returns None for a file of another kind.

    Axes of length 1 are dropped, unless a .npy file has just the wanted `dimensions`, as a scene of one row does.
    """
    suffix = path.suffix.lower()
    if suffix == ".npy":
        found = _numpy(path, start)
        if len(found.arrays[""].shape) in (2, dimensions):
            return found
    elif suffix == ".npz":
        found = _numpy_archive(path, start)
    elif suffix == ".mat":
        found = _matlab(path, start)
    elif b"\x89HDF\r\n\x1a\n" in (start[:8], start[512:520]):
        found = _hdf5(path)
    elif start[:4] in (b"CDF\x01", b"CDF\x02"):
        found = _classic_netcdf(path)
    else:
        return None
    return replace(found, arrays={name: array.squeezed() for name, array in found.arrays.items()})


def _numpy(path: Path, start: bytes) -> ArrayFile:
    if not start.startswith(b"\x93NUMPY"):
        raise unknown_format(path, "it is not what numpy.save writes.")
    if b"'|O'" in start.partition(b"\n")[0]:
        raise InputError(f"cannot read {path}: it holds Python objects, which are never unpickled. Save one array.")
    mapped = partial(np.load, path, mmap_mode="r", allow_pickle=False)
    array = mapped()
    by_column = array.ndim > 1 and not array.flags.c_contiguous
    block = (array.shape[0], *[1] * (array.ndim - 1)) if by_column else ()
    stored = StoredArray(array.shape, array.dtype, partial(_from_mapped, mapped), block=block)
    return ArrayFile(path, "NumPy", {"": stored}, bands_last=True)


def _from_mapped(mapped: Callable[[], np.ndarray], window: tuple[Any, ...]) -> np.ndarray:
    """Maps the file anew for each piece of a window, so that the pages of the earlier pieces are let go."""
    view = mapped()[window]
    slowest = int(np.argmax(view.strides)) if view.ndim else 0
    if not view.ndim or view.strides[slowest] * view.shape[slowest] <= 2 * _MAPPED_BYTES:
        return view
    values, step = np.empty_like(view, subok=False), max(1, _MAPPED_BYTES // view.strides[slowest])
    for start in range(0, view.shape[slowest], step):
        piece = (*[slice(None)] * slowest, slice(start, start + step))
        values[piece] = mapped()[window][piece]
    return values


def _numpy_archive(path: Path, start: bytes) -> ArrayFile:
    if not start.startswith(b"PK"):
        raise unknown_format(path, "it is not what numpy.savez writes.")
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is cut short.")
    with np.load(path, allow_pickle=False) as archive:
        return ArrayFile(path, "NumPy", {name: _in_memory(archive[name]) for name in archive}, bands_last=True)


def _in_memory(array: np.ndarray) -> StoredArray:
    return StoredArray(array.shape, array.dtype, array.__getitem__)


def _matlab(path: Path, start: bytes) -> ArrayFile:
    import h5py

    if h5py.is_hdf5(path):
        found = _hdf5(path)
        arrays = {
            name.replace("/", "."): _reversed(array)
            for name, array in found.arrays.items()
            if not name.startswith("#") and array.attributes.get("MATLAB_class", "double") in _MATLAB_NUMBERS
        }
        file = ArrayFile(path, "MATLAB v7.3", arrays, bands_last=True)
    elif start[126:128] in (b"IM", b"MI") or 0 in start[:4]:  # the second is version 4
        file = ArrayFile(path, "MATLAB v5", dict(_matlab_5(path)), bands_last=True)
    else:
        raise unknown_format(path, "it is not in one of MATLAB's binary formats. Save it with -v7 or -v7.3.")
    return replace(file, arrays=_with_pixels_in_rows_and_columns(file.arrays))


def _reversed(array: StoredArray) -> StoredArray:
    """HDF5 shows MATLAB's axes in reverse."""
    block = array.block or (*[1] * (len(array.shape) - 1), *array.shape[-1:])
    return StoredArray(array.shape[::-1], array.dtype, lambda window: array.get(window[::-1]).T, block=block[::-1])


def _matlab_5(path: Path) -> Iterator[tuple[str, StoredArray]]:
    """This version can only be read a whole variable at a time."""
    import scipy.io
    import scipy.sparse

    @cache
    def load(name: str) -> Any:
        value = scipy.io.loadmat(path, variable_names=[name], appendmat=False)[name]
        if np.iscomplexobj(value):
            raise InputError(f"{name} in {path} holds complex numbers. Save their amplitude, or their parts as bands.")
        return value.toarray() if scipy.sparse.issparse(value) else value

    def get(name: str, window: tuple[Any, ...]) -> Any:
        return load(name)[window]

    for name, shape, kind in scipy.io.whosmat(path, appendmat=False):
        if kind in _MATLAB_NUMBERS:
            dtype = np.dtype({"logical": "bool", "sparse": "double"}.get(kind, kind))
            yield name, StoredArray(shape, dtype, partial(get, name))
        elif kind in ("struct", "cell"):
            yield from _fields(name, load(name))


def _fields(name: str, value: Any) -> Iterator[tuple[str, StoredArray]]:
    """Names the arrays in structs and cells as MATLAB does: `scene.cube`, `scenes(2).cube` and `cubes{2}`."""
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.names:
        for number, struct in enumerate(value.ravel("F"), 1):
            for key in value.dtype.names:
                yield from _fields(f"{name}({number}).{key}" if value.size > 1 else f"{name}.{key}", struct[key])
    elif value.dtype.kind == "O":
        for number, cell in enumerate(value.ravel("F"), 1):
            yield from _fields(f"{name}{{{number}}}", cell)
    elif value.dtype.kind in "biuf":
        yield name, _in_memory(value)


def _with_pixels_in_rows_and_columns(arrays: dict[str, StoredArray]) -> dict[str, StoredArray]:
    """Unmixing datasets hold bands × pixels, in MATLAB's column-major order, beside `nRow` and `nCol`."""
    scalars = {name.casefold(): array for name, array in arrays.items() if math.prod(array.shape) == 1}
    found = dict(arrays)
    for name, array in arrays.items():
        struct = "".join(name.casefold().rpartition(".")[:2])
        sides = [scalars.get(f"{struct}{side}") or scalars.get(f"{struct}{side}s") for side in ("nrow", "ncol")]
        size = [int(side.values()[0]) for side in sides if side]
        if len(size) == len(array.shape) == 2 and min(size) > 1 and array.shape.count(math.prod(size)) == 1:
            found[name] = _unflattened(array, size)
    return found


def _unflattened(array: StoredArray, size: list[int]) -> StoredArray:
    bands_first = array.shape[1] == math.prod(size)
    shape = (*size, array.shape[0 if bands_first else 1])
    whole = cache(lambda: (array.get(()).T if bands_first else array.get(())).reshape(shape, order="F"))
    note = f"The array of {array.shape[0]}×{array.shape[1]} is cut into nRow × nCol pixels, column by column."
    return StoredArray(shape, array.dtype, lambda window: whole()[window], {"swathbench_note": note})


def _hdf5(path: Path) -> ArrayFile:
    import h5py

    def get(name: str, window: tuple[Any, ...]) -> Any:
        with h5py.File(path, locking=False) as file:
            return file[name][window]

    arrays, groups = {}, {}

    def visit(name: str, item: Any) -> None:
        attributes = _decoded(item.attrs)
        if isinstance(item, h5py.Group):
            groups[name] = attributes
        elif getattr(item, "shape", None) is not None and _NOT_A_VARIABLE not in str(attributes.get("NAME")):
            axes = tuple(axis[0].name.lstrip("/") if len(axis) else axis.label for axis in item.dims)
            arrays[name] = StoredArray(item.shape, item.dtype, partial(get, name), attributes, axes, item.chunks or ())

    with h5py.File(path, locking=False) as file:
        visit("", file)
        file.visititems(visit)
    is_netcdf = "_NCProperties" in groups[""] or path.suffix.lower() in (".nc", ".nc4")
    return ArrayFile(path, "NetCDF" if is_netcdf else "HDF5", arrays, groups)


def _classic_netcdf(path: Path) -> ArrayFile:
    from scipy.io import netcdf_file

    def mapped(name: str) -> np.ndarray:
        # SciPy warns that the array outlives the file, which is what keeps it mapped until it is dropped.
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning), netcdf_file(path) as file:
            return file.variables[name].data

    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning), netcdf_file(path) as file:
            arrays = {
                name: StoredArray(
                    variable.shape,
                    variable.data.dtype,
                    partial(_from_mapped, partial(mapped, name)),
                    _decoded(variable._attributes),
                    variable.dimensions,
                )
                for name, variable in file.variables.items()
            }
            return ArrayFile(path, "NetCDF", arrays, {"": _decoded(file._attributes)})
    except (ValueError, IndexError):  # from giving a shape to too few bytes
        raise InputError(f"cannot read {path}, which is cut short or damaged.") from None


def _decoded(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: decoded(attributes[name]) for name in attributes if name not in ("DIMENSION_LIST", "REFERENCE_LIST")}


def decoded(value: Any) -> Any:
    """Gives a single number or text as Python's own, however the file wraps it."""
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value
