import shutil
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageFilter

import swathbench
from swathbench import InputError
from swathbench.datasets.folders import folders
from swathbench.platform.pictures import Picture
from swathbench.platform.saliency.image_set import content_digest, masks_digest
from swathbench.platform.saliency.masks import foreground, read_map

from scene_files import write_geotiff
from support import photo, plan, run_here, saliency_study, write_photos

pytestmark = pytest.mark.usefixtures("empty_folder")

ROWS, COLUMNS = np.indices((60, 70))
DISTANCE = np.hypot(ROWS - 25, COLUMNS - 33)
DISC, RIM = DISTANCE < 15, (DISTANCE >= 15) & (DISTANCE < 18)
CORNER = (ROWS > 50) & (COLUMNS < 12)
WHITE = DISC * np.uint8(255)
SHADES = np.dstack([COLUMNS * 3, ROWS * 2, ROWS + COLUMNS]).astype(np.uint8)


def saved(picture, name="a.png", **options):
    Path(name).parent.mkdir(exist_ok=True)
    image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    image.save(name, **options)
    return Picture.read(Path(name))


def grey(*areas):
    return sum(area * value for area, value in areas).astype(np.uint8)


def paletted(indices, colours):
    image = Image.fromarray(indices).convert("P")
    image.putpalette([channel for index in range(256) for channel in colours.get(index, (0, 0, 0))])
    return image


VOC = paletted(grey((DISC, 1), (RIM, 255)), {1: (128, 0, 0), 255: (224, 224, 192)})
TWO_OBJECTS = paletted(grey((DISC & (ROWS < 25), 1), (DISC & (ROWS >= 25), 9)), {1: (0, 128, 0), 9: (192, 0, 0)})
MISREAD_PLAINLY = {
    "void outline": VOC,
    "void outline in RGB": VOC.convert("RGB"),
    "void outline as indices": grey((DISC, 1), (RIM, 255)),
    "white outline": paletted(grey((DISC, 2), (RIM, 255)), {2: (0, 128, 0), 255: (255, 255, 255)}),
    "void area": paletted(grey((DISC, 1), (CORNER, 255)), {1: (128, 0, 0), 255: (224, 224, 192)}),
    "two objects": TWO_OBJECTS,
    "cut-out": np.dstack([SHADES, WHITE]),
    "dark cut-out": np.dstack([SHADES // 100, WHITE]),
    "grey cut-out": np.dstack([SHADES[..., 0], WHITE]),
}
READ_PLAINLY = {
    "white": WHITE,
    "graded": grey((DISC, 255), (RIM, 128), (CORNER, 60)),
    "stray ones": grey((DISC, 255), (RIM & (ROWS % 3 == 0), 1)),
    "transparent margin": np.dstack([WHITE, WHITE, WHITE, (ROWS < 55) * np.uint8(255)]),
    "viridis": matplotlib.colormaps["viridis"](DISC * 1.0, bytes=True),
}


@pytest.mark.parametrize("kind", MISREAD_PLAINLY | READ_PLAINLY)
def test_a_mask_is_its_object_and_keeps_its_hash_only_if_the_plain_reading_was_right(kind):
    mask = saved((MISREAD_PLAINLY | READ_PLAINLY)[kind])
    assert np.array_equal(foreground(mask), DISC)
    assert (masks_digest([mask]) == content_digest([mask])) == (kind in READ_PLAINLY)


@pytest.mark.parametrize("colour", [(128, 0, 0), (0, 0, 140), (100, 100, 100), (255, 255, 255)])
def test_a_mask_that_is_smoothed_or_saved_as_jpeg(colour):
    image = Image.fromarray(DISC[..., None] * np.array(colour, np.uint8))
    masks = [saved(image, "a.jpg", quality=60)]
    masks += [saved(image.filter(ImageFilter.GaussianBlur(1)))] if len(set(colour)) > 1 else []
    for mask in masks:
        assert not (foreground(mask) != DISC)[np.abs(DISTANCE - 15) > 1.5].any()


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (grey((DISC, 1), (CORNER, 255)), "either could be the object or void"),
        (grey((DISC, 1), (RIM, 3), (~DISC & ~RIM, 2)), "several values from 1 to 3"),
        (np.where(DISC[..., None], (255, 0, 0), 255).astype(np.uint8), "no dark background"),
    ],
)
def test_a_mask_that_could_be_read_two_ways_is_refused(mask, message):
    with pytest.raises(InputError, match=message):
        foreground(saved(mask))


def test_a_faint_mask_counts_as_empty_but_a_whole_set_of_them_is_refused(capsys):
    faint = grey((DISC, 106), (RIM, 42))
    for name, mask in (("a", WHITE), ("b", faint), ("c", WHITE)):
        saved(mask, f"masks/{name}.png")
        saved(mask * (mask > 128), f"empty/{name}.png")
        saved(WHITE, f"maps/{name}.png")
    assert swathbench.score("maps", "masks") == swathbench.score("maps", "empty")
    assert "count as empty: 1 (b.png)" in capsys.readouterr().err
    saved(faint, "masks/c.png")
    with pytest.raises(InputError, match="most masks"):
        swathbench.score("maps", "masks")


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_float_maps():
    soft = (255 * np.exp(-DISTANCE / 20)).astype(np.uint8)
    saved(WHITE, "masks/a.png")
    saved(soft, "png/a.png")
    saved(soft / np.float32(255), "pillow/a.tif")
    for folder in ("gdal", "numpy"):
        Path(folder).mkdir()
    write_geotiff("gdal/a.tif", soft / 255)
    np.save("numpy/a.npy", soft[None, None].astype(np.float16) / 255)
    scores = [swathbench.score(folder, "masks") for folder in ("png", "pillow", "gdal", "numpy")]
    assert scores[1:] == scores[:1] * 3
    for values, message in ((soft / np.float32(20) - 6, "sigmoid"), (np.where(DISC, np.float32(1), np.nan), "NaN")):
        with pytest.raises(InputError, match=message):
            read_map(saved(values, "a.tif"))


@pytest.mark.parametrize("name", ["jet", "viridis", "hot", "Reds", "magma"])
def test_a_map_in_false_colour_is_refused(name):
    soft = np.exp(-DISTANCE / 20)
    with pytest.raises(InputError, match="false colour"):
        read_map(saved(matplotlib.colormaps[name](soft, bytes=True)))
    values = (255 * soft).astype(np.uint8)
    for picture in (np.dstack([values] * 3), np.dstack([values, 0 * values, 0 * values])):
        assert np.array_equal(read_map(saved(picture)), values)


@pytest.mark.parametrize(("of_maps", "of_masks"), [("_Net_final", ""), ("", "_gt"), ("-pred", "_GT"), ("sal", "")])
def test_names_that_differ_by_a_common_suffix_are_paired(of_maps, of_masks):
    for number in (1, 10, 11):
        saved(np.roll(WHITE, number, axis=1), f"masks/{number}{of_masks}.png")
        saved(np.roll(WHITE, number, axis=1), f"maps/{number}{of_maps}.png")
    assert swathbench.score("maps", "masks")["test/mae"] == 0
    Path(f"maps/10{of_maps}.png").unlink()
    with pytest.raises(InputError, match=rf"masks/10{of_masks}\.png has no map in maps\."):
        swathbench.score("maps", "masks")


def test_a_suffix_is_not_guessed():
    saved(WHITE, "masks/1.png")
    saved(WHITE, "maps/10.png")
    with pytest.raises(InputError, match="has no map"):
        swathbench.score("maps", "masks")
    saved(WHITE, "maps/1_edge.png")
    saved(WHITE, "maps/1_sal.png")
    with pytest.raises(InputError, match="'_edge' and in '_sal'"):
        swathbench.score("maps", "masks")


def test_a_dataset_in_duts_folders_with_suffixed_masks_is_the_same_dataset():
    write_photos(Path("plain"))
    layout = [f"DUTS-{part}/DUTS-{part}-{role}" for part in ("TR", "TE") for role in ("Image", "Mask")]
    write_photos(Path("duts"), layout)
    for mask in list(Path("duts").glob("*/*Mask/*")):
        mask.rename(mask.with_stem(f"{mask.stem}_mask"))
    assert folders(Path("duts")).digest == folders(Path("plain")).digest


@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_an_mpo_is_turned_as_a_jpeg_is(orientation):
    (exif := Image.Exif())[274] = orientation
    image = Image.fromarray(photo(np.random.RandomState(0))[0])
    jpeg = saved(image, "a.jpg", exif=exif)
    mpo = saved(image, "b.jpg", format="MPO", save_all=True, append_images=[image.resize((8, 8))], exif=exif)
    assert Image.open("b.jpg").format == "MPO"
    assert (mpo.size, mpo.is_turned_mpo, jpeg.is_turned_mpo) == (jpeg.size, True, False)
    assert np.array_equal(mpo.rgb(), jpeg.rgb())


@pytest.mark.slow
def test_a_dataset_of_test_images_only_tests_a_trained_model(home, photos):
    run_id = run_here(saliency_study())["run_id"][0]
    for role in ("images", "masks"):
        shutil.copytree(photos / f"test-{role}", f"unseen/{role}")
    assert "unseen/images" in swathbench.inspect("unseen")
    datasets = [{"name": "unseen", "test_images": "unseen/images", "test_masks": "unseen/masks"}]
    with pytest.raises(InputError, match=r"test images only.*from_run"):
        plan(saliency_study(datasets=datasets))
    written = saliency_study("bn-stats", name="t", datasets=datasets, models=[{"name": "spot", "from_run": run_id}])
    with pytest.raises(InputError, match="none are left to choose"):
        plan(written | {"adapters": [{"name": "tent", "search": True}]})
    runs = run_here(written)
    assert set(runs["status"]) == {"finished"}
    assert runs["test/s"][0] == swathbench.results("s")["test/s"][0]
    assert "6 test images" in swathbench.report("t")
