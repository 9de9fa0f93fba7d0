"""Class names and colours in the forms that GDAL keeps them: categories, an attribute table and a colour table.

rasterio has no call for the first two, so they pass through GDAL's XML.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any
from xml.etree import ElementTree

from swathbench.platform.rasters.raster import Legend
from swathbench.platform.text import one_line

_MOST_CATEGORIES = 1 << 16
# GDAL's numbers for a column's type and use.
_INTEGER, _TEXT = "0", "2"
_NAME, _VALUE, _RED, _GREEN, _BLUE = "2", "5", "6", "7", "8"
_COLUMNS = {
    "Value": (_INTEGER, _VALUE),
    "Class": (_TEXT, _NAME),
    "Red": (_INTEGER, _RED),
    "Green": (_INTEGER, _GREEN),
    "Blue": (_INTEGER, _BLUE),
}


def read_legend(open_file: Callable[[], AbstractContextManager[Any]]) -> Legend:
    """Reads the legend of a file's first band."""
    import rasterio.shutil
    from rasterio.io import MemoryFile

    with open_file() as file, MemoryFile(ext=".vrt") as description:
        rasterio.shutil.copy(file, description.name, driver="VRT")
        band = ElementTree.fromstring(description.read().decode("utf-8", "replace")).find("VRTRasterBand")
    assert band is not None
    names = {code: category.text or "" for code, category in enumerate(band.iterfind("CategoryNames/Category"))}
    colours = {
        code: (int(entry.attrib["c1"]), int(entry.attrib["c2"]), int(entry.attrib["c3"]))
        for code, entry in enumerate(band.iterfind("ColorTable/Entry"))
    }
    uses = [column.findtext("Usage") for column in band.iterfind("GDALRasterAttributeTable/FieldDefn")]
    for position, row in enumerate(band.iterfind("GDALRasterAttributeTable/Row")):
        cells = dict(zip(uses, (cell.text or "" for cell in row), strict=False))
        code = int(float(cells.get(_VALUE, position)))
        names[code] = cells.get(_NAME) or names.get(code, "")
        if all(cells.get(use, "").isdecimal() for use in (_RED, _GREEN, _BLUE)):
            colours[code] = int(cells[_RED]), int(cells[_GREEN]), int(cells[_BLUE])
    return Legend({code: name.strip() for code, name in names.items() if name.strip()}, colours)


def legend_sidecar(legend: Legend, other_content: bytes) -> bytes:
    """The `.aux.xml` file from which GDAL and QGIS take a GeoTIFF's class names, with what it held."""

    def add(parent: ElementTree.Element, tag: str, texts: Any) -> None:
        for text in texts:
            ElementTree.SubElement(parent, tag).text = one_line(str(text))

    dataset = ElementTree.fromstring(other_content or b"<PAMDataset/>")
    band = ElementTree.SubElement(dataset, "PAMRasterBand", band="1")
    if (count := max(legend.names) + 1) <= _MOST_CATEGORIES:
        categories = ElementTree.SubElement(band, "CategoryNames")
        add(categories, "Category", (legend.names.get(code, "") for code in range(count)))
    table = ElementTree.SubElement(band, "GDALRasterAttributeTable", tableType="thematic")
    for index, (name, (kind, use)) in enumerate(_COLUMNS.items()):
        column = ElementTree.SubElement(table, "FieldDefn", index=str(index))
        for tag, text in (("Name", name), ("Type", kind), ("Usage", use)):
            add(column, tag, [text])
    for index, (code, name) in enumerate(legend.names.items()):
        add(ElementTree.SubElement(table, "Row", index=str(index)), "F", (code, name, *legend.colours[code]))
    ElementTree.indent(dataset)
    return ElementTree.tostring(dataset, "utf-8", xml_declaration=False) + b"\n"
