import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import shapely
from PIL import Image, ImageFilter
from rasterio.control import GroundControlPoint
from rasterio.features import geometry_mask
from rasterio.warp import transform_geom

import swathbench
from swathbench import InputError

from scene_files import (
    COLUMNS,
    CROPS,
    CRS,
    GRID,
    LABELS,
    ROWS,
    box,
    counts,
    load,
    stripe_boxes,
    striped_cube,
    write_geotiff,
    write_shapes,
)
from support import plan

pytestmark = pytest.mark.filterwarnings("ignore:'crs' was not provided", "ignore:Dataset has no geotransform")

NAMED = {"maize": 80, "soy": 120, "wheat": 200}
PAINTED = np.array([(0, 0, 0), (0, 0, 255), (0, 200, 0), (255, 0, 0)], np.uint8)[LABELS]


@pytest.fixture(autouse=True)
def image(empty_folder):
    write_geotiff("image.tif", striped_cube())


def drawn(classes, shapes=None, name="fields.gpkg", **options):
    Path(name).unlink(missing_ok=True)
    write_shapes(name, shapes or stripe_boxes(), crop=classes)
    return load("image.tif", name, **options)


def in_degrees(shapes):
    return [shapely.geometry.shape(transform_geom(CRS, "EPSG:4326", shape)) for shape in shapes]


def write_regions(name, labels=LABELS, names=CROPS):
    lines = ["; ENVI Output of ROIs (4.8)", f"; File Dimension: {labels.shape[1]} x {labels.shape[0]}"]
    regions = [np.argwhere(labels == code) + 1 for code in np.unique(labels[labels > 0])]
    for word, points in zip(names, regions, strict=True):
        lines += [";", f"; ROI name: {word}", "; ROI rgb value: {9, 8, 7}", f"; ROI npts: {len(points)}"]
    lines.append(";  ID  X  Y  B1")
    for points in regions:
        lines += [*(f"  {number} {x} {y} 0.5" for number, (y, x) in enumerate(points, 1)), ""]
    Path(name).write_text("\r\n".join(lines))


@pytest.mark.parametrize("name", ["a.shp", "a.gpkg", "a.GeoJSON", "a.fgb", "a.kml", "a.gml", "a.sqlite", "a.shp.zip"])
def test_every_format_of_shapes_gives_the_same_scene(name):
    write_shapes(name, in_degrees(stripe_boxes()), "EPSG:4326", crop=CROPS)
    scene = load("image.tif", name, class_field="CROP")
    assert (counts(scene), scene.digest) == (NAMED, load().digest)


def test_geojson_as_people_save_it():
    features = [
        {
            "type": "Feature",
            "id": f"f{at}",
            "geometry": shape.__geo_interface__,
            "properties": {"crop": code, "x": None},
        }
        for at, (shape, code) in enumerate(zip(stripe_boxes(), (1, "2 ", 3.0), strict=True))
    ]
    features.append({"type": "Feature", "geometry": None, "properties": {"crop": 4}})
    collection = {"type": "FeatureCollection", "features": features}
    Path("a.json").write_text(json.dumps(collection), "utf-8-sig")
    with pytest.raises(InputError, match="labels_crs"):
        load("image.tif", "a.json")
    assert load("image.tif", "a.json", labels_crs=CRS).digest == load().digest
    collection["crs"] = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32616"}}
    Path("a.json").write_text(json.dumps(collection))
    assert load("image.tif", "a.json").digest == load().digest
    del features[0]["type"]
    Path("a.json").write_text(json.dumps(collection))
    with pytest.raises(InputError, match=r"1 of the 3 features .* are not valid GeoJSON"):
        load("image.tif", "a.json")


def test_a_layer_and_a_field_are_chosen():
    write_shapes("a.gpkg", stripe_boxes(), layer="2023", crop=CROPS[::-1])
    write_shapes("a.gpkg", stripe_boxes(), layer="2024", crop=CROPS, area=[4, 5, 6])
    with pytest.raises(InputError, match=r"layers 2023, 2024. Name one with layer"):
        load("image.tif", "a.gpkg")
    with pytest.raises(InputError, match=r"area, crop.*class_field"):
        load("image.tif", "a.gpkg", layer="2024")
    assert counts(load("image.tif", "a.gpkg", layer="2024", class_field="crop")) == NAMED
    assert "maize (1), soy (1), wheat (1)" in swathbench.inspect("a.gpkg")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path("a.shx").unlink, "lacks a.shx"),
        (Path("a.dbf").unlink, "lacks a.dbf"),
        (Path("a.prj").unlink, "names no CRS.*labels_crs"),
        (lambda: Path("a.shp").write_bytes(Path("a.shp").read_bytes()[:-50]), "cut short"),
        (lambda: Path("a.dbf").write_bytes(Path("a.dbf").read_bytes()[:-50]), "cut short"),
    ],
)
def test_a_shapefile_that_is_not_whole(spoil, message):
    write_shapes("a.shp", stripe_boxes(), crop=CROPS)
    spoil()
    with pytest.raises(InputError, match=message):
        load("image.tif", "a.shp")


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        ([10, 2, 30], {2: 120, 10: 80, 30: 200}),
        ([10, -1, 2], {2: 200, 10: 80}),
        (["010", "2.00", "+7"], {2: 120, 7: 200, 10: 80}),
        ([0, 1, 2], {0: 80, 1: 120, 2: 200}),
        (["10", "2", "water"], {2: 120, 10: 80, "water": 200}),
        (["Bare soil", "bare_Soil ", "BARE-SOIL."], {"Bare soil": 400}),
        (["mai\u0308s", "MAÏS", "Lot 1 2"], {"Lot 1 2": 200, "mai\u0308s": 200}),
        (["lot 1 2", "lot 12", "lot1-2"], {"lot 1 2": 280, "lot 12": 120}),
    ],
)
def test_codes_are_never_renumbered_and_words_match_however_they_are_typed(classes, expected):
    assert counts(drawn(classes)) == expected


@pytest.mark.parametrize(
    ("classes", "shapes", "message"),
    [
        ([1, 2, np.nan], None, "polygon 3 .* has no crop"),
        ([1, 2, 2.5], None, "2.5 in the field crop"),
        ([1, 2, 255], None, r"background: \[255\]"),
        ([0, 1], [box(0, 0, 9, 26), box(9, 0, 20, 26)], r"covers the whole image.*background: \[0\]"),
        (["a", "b"], [box(0, 0, 4, 4), box(3, 3, 6, 6)], r"share 1 pixels \(a, b\).*skip_overlaps"),
    ],
)
def test_ambiguous_shapes_are_refused(classes, shapes, message):
    with pytest.raises(InputError, match=message):
        drawn(classes, shapes)


def test_overlaps_and_background_words_can_be_left_unlabelled():
    assert counts(drawn([1, 2], [box(0, 0, 4, 4), box(3, 3, 6, 6)], skip_overlaps=True)) == {1: 15, 2: 8}
    assert counts(drawn(["maize", "Not sure", "wheat"], background="not_sure")) == {"maize": 80, "wheat": 200}


def test_a_polygon_smaller_than_a_pixel_keeps_its_class():
    small = [box(3, 22, 3.4, 22.4), box(12.6, 5.6, 12.9, 5.9), box(15.1, 21, 15.3, 25.8), box(-9, 3, -8.8, 3.2)]
    scene = drawn([*CROPS, "weed", "weed", "ditch", "far"], [*stripe_boxes(), *small])
    assert counts(scene) == {"ditch": 1, "maize": 80, "soy": 120, "weed": 2, "wheat": 199}
    assert {scene.class_names[scene.labels[place]] for place in ((3, 22), (12, 5))} == {"weed"}
    assert "take the pixel that they lie in: 3. Shapes outside the image, left out: 1." in " ".join(scene.notes)
    assert "Classes that get no pixel: far." in scene.notes


@pytest.mark.parametrize("seed", range(5))
def test_larger_shapes_take_the_pixels_that_gdal_gives_them(seed):
    rng = np.random.RandomState(seed)
    shapes = [shapely.Point(GRID @ tuple(rng.uniform(0, 20, 2))).buffer(rng.uniform(20, 70)) for _ in range(12)]
    shapes[0] = shapes[0].buffer(60).difference(shapes[0])
    shapes[1] = shapely.GeometryCollection([shapely.MultiPolygon([box(0, 22, 2, 25), box(17, 22, 19, 25)])])
    shapes.append(shapely.Point(GRID @ (24.2, 7.9)))
    codes = [*rng.randint(1, 4, 12).tolist(), 4]
    masks = [
        geometry_mask(
            [it for it, own in zip(shapes, codes, strict=True) if own == code], (ROWS, COLUMNS), GRID, invert=True
        )
        for code in sorted(set(codes))
    ]
    expected = np.where(np.sum(masks, axis=0) == 1, np.array(sorted(set(codes)))[np.argmax(masks, axis=0)], -1)
    assert np.array_equal(drawn(codes, shapes, skip_overlaps=True).labels, expected)


def test_shapes_are_placed_by_control_points_that_agree():
    places = [(row, column) for row in (0, ROWS) for column in (0, COLUMNS)]
    points = [GroundControlPoint(row, column, *(GRID @ (column, row))) for row, column in places]
    write_geotiff("image.tif", striped_cube(), transform=None, gcps=points)
    assert drawn(CROPS).digest == load().digest
    write_geotiff(
        "image.tif", striped_cube(), transform=None, gcps=[*points, GroundControlPoint(9, 9, *(GRID @ (4, 4)))]
    )
    with pytest.raises(InputError, match=r"pixels off. Rectify"):
        drawn(CROPS)


def test_envi_regions():
    write_regions("regions.txt")
    scene = load(labels="regions.txt")
    assert (counts(scene), scene.digest, scene.class_colours[1]) == (NAMED, load().digest, (9, 8, 7))
    Path("regions.txt").write_text(Path("regions.txt").read_text()[:-300].rpartition("\n")[0])
    with pytest.raises(InputError, match="announces 400 points"):
        load(labels="regions.txt")
    write_regions("regions.txt", LABELS[:15])
    with pytest.raises(InputError, match=r"drawn on an image of \(15, 26\)"):
        load(labels="regions.txt")


@pytest.mark.parametrize(
    "picture",
    [
        Image.fromarray(PAINTED),
        Image.fromarray(PAINTED).convert("RGBA"),
        Image.fromarray(np.dstack([np.where(PAINTED.any(2)[..., None], PAINTED, 255), (LABELS > 0) * np.uint8(255)])),
        Image.fromarray(LABELS).convert("RGB"),
        Image.fromarray(LABELS).convert("P"),
    ],
    ids=["colours", "opaque", "transparent", "grey", "palette"],
)
def test_labels_in_a_png(picture):
    picture.save("labels.png")
    assert load(labels="labels.png").digest == load().digest


def test_painted_labels_that_could_be_read_two_ways():
    Image.fromarray(np.where(LABELS[..., None], PAINTED, 255).astype(np.uint8)).save("white.png")
    with pytest.raises(InputError, match="background: '#ffffff'"):
        load(labels="white.png")
    scene = load(labels="white.png", background="#FFFFFF")
    assert (scene.digest, scene.class_colours[1], scene.class_names[1]) == (load().digest, (0, 0, 255), "#0000ff")
    Image.fromarray(PAINTED).filter(ImageFilter.BoxBlur(0.3)).save("smooth.png")
    Image.fromarray(PAINTED).save("lossy.jpg")
    shuffled = Image.fromarray((LABELS + 3) % 4).convert("P")
    shuffled.putpalette([0, 0, 255, 0, 200, 0, 255, 0, 0, 0, 0, 0])
    shuffled.save("shuffled.png")
    for name, message in (("smooth.png", "blends"), ("lossy.jpg", "JPEG"), ("shuffled.png", r"background: \[3\]")):
        with pytest.raises(InputError, match=message):
            load(labels=name)


def test_a_leading_axis_of_one_is_no_band():
    np.save("read.npy", LABELS[None])
    assert load(labels="read.npy").digest == load().digest
    np.save("row.npy", striped_cube()[:1])
    np.save("labels.npy", LABELS[:1])
    assert load("row.npy").imagery.values.shape == (1, COLUMNS, 8)


@pytest.mark.parametrize(
    ("labels", "nodata", "background"),
    [
        (LABELS - 1, 255, 255),
        (LABELS.astype(np.int16) - 1, None, []),
        (np.where(LABELS, LABELS - 1.0, np.nan), None, []),
    ],
)
def test_zero_beside_another_way_of_saying_unlabelled_is_not_guessed(labels, nodata, background):
    write_geotiff("labels.tif", labels, nodata=nodata)
    with pytest.raises(InputError, match=r"background: \[(255)?\] if 0 is a class"):
        load(labels="labels.tif")
    assert counts(load(labels="labels.tif", background=background)) == {0: 80, 1: 120, 2: 200}
    assert counts(load(labels="labels.tif", background=[0, 255])) == {1: 120, 2: 200}


def test_a_255_far_from_the_other_codes_is_not_guessed():
    np.save("far.npy", np.where(LABELS == 3, 255, LABELS))
    with pytest.raises(InputError, match=r"'ignore'.*background: \[0, 255\].*background: \[0\]"):
        load(labels="far.npy")
    assert counts(load(labels="far.npy", background=[0, 255])) == {1: 80, 2: 120}
    assert counts(load(labels="far.npy", background=0))[255] == 200
    assert counts(load(labels="far.npy", class_names={255: "cloud"}))["cloud"] == 200
    np.save("grey.npy", LABELS * 85)
    assert counts(load(labels="grey.npy")) == {85: 80, 170: 120, 255: 200}


def fixed_split(labels, split, **options):
    dataset = {"name": "own", "image": "image.tif", "labels": labels, **options}
    return plan({"name": "s", "datasets": [dataset], "splits": [{"name": "fixed", **split}], "models": ["svm"]})


def named_test_pixels(planned):
    split = planned.runs[0].job().split
    codes, pixels = np.unique(split.test.codes, return_counts=True)
    return {split.class_names[code]: count for code, count in zip(codes.tolist(), pixels.tolist(), strict=True)}


def test_a_test_scenes_classes_match_by_word():
    write_shapes("fields.gpkg", stripe_boxes(), crop=CROPS)
    write_shapes("other.shp", stripe_boxes(), crop=["WHEAT ", "barley", "Maize"])
    write_regions("other.txt", names=["Wheat", "barley", "maize"])
    for labels in ("other.shp", "other.txt"):
        other = {"test_scene": {"name": "other", "image": "image.tif", "labels": labels}}
        expected = {"maize": 200, "wheat": 80, "barley": 120}
        assert named_test_pixels(fixed_split("fields.gpkg", other)) == expected
        np.save("codes.npy", LABELS * 10)
        assert named_test_pixels(fixed_split("codes.npy", other, class_names=CROPS)) == expected
        with pytest.raises(InputError, match=r"class 10 has no name.*class_names"):
            fixed_split("codes.npy", other)
    with pytest.raises(InputError, match="the scene's classes are words"):
        fixed_split("fields.gpkg", {"test_scene": {"name": "other", "image": "image.tif", "labels": "codes.npy"}})


def test_masks_may_be_shapes_whose_classes_match_by_word():
    write_shapes("fields.gpkg", stripe_boxes(), crop=CROPS)
    write_shapes("masks.gpkg", [box(0, 0, 20, 10)], layer="west", id=[7])
    write_shapes("masks.gpkg", [box(4, 10, 10, 20), box(10, 10, 20, 20)], layer="east", crop=["Soy", "Wheat"])
    shutil.copy("masks.gpkg", "copy.gpkg")
    masks = {"train": "masks.gpkg", "train_key": "west", "test": "copy.gpkg", "test_key": "east"}
    assert named_test_pixels(fixed_split("fields.gpkg", masks)) == {"soy": 60, "wheat": 100}


def test_a_raster_masks_zero_is_unlabelled_though_the_scenes_labels_are_polygons():
    write_shapes("fields.gpkg", stripe_boxes(), crop=[1, 2, 3])
    west = np.arange(COLUMNS) < 10
    np.save("train.npy", LABELS * west)
    np.save("test.npy", LABELS * ~west)
    planned = fixed_split("fields.gpkg", {"train": "train.npy", "test": "test.npy"}, class_names=CROPS)
    assert named_test_pixels(planned) == {"maize": 40, "soy": 60, "wheat": 100}
