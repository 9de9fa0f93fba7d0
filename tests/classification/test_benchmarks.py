"""The cubes here are generated, with the real names, keys and shapes; the labels are real where they can be had."""

import hashlib
import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import scipy.io

import swathbench
from swathbench import InputError
from swathbench.datasets import houston_2013, indian_pines, pavia_university, salinas, whu_hi
from swathbench.platform.classification.fixed import FixedSplit

from scene_files import write_envi, write_geotiff, write_new_matlab
from support import plan

CONTEST = "2013_IEEE_GRSS_DF_Contest"


def cube(shape):
    rows, columns, bands = (np.arange(length, dtype=np.uint8) for length in shape)
    return rows[:, None, None] * 3 + columns[:, None] * 5 + bands


def sizes(scene):
    split = FixedSplit(scene, None).draw(0)
    return len(split.train) + len(split.val), len(split.test)


def write_regions(path, labels):
    regions = [np.argwhere(labels == code) + 1 for code in range(1, labels.max() + 1)]
    header = "".join(f";\r\n; ROI name: {at}\r\n; ROI npts: {len(points)}\r\n" for at, points in enumerate(regions))
    blocks = ["".join(f"  {at} {x} {y} 29.7 -95.3\r\n" for at, (y, x) in enumerate(points, 1)) for points in regions]
    path.write_text(f"; ENVI Output of ROIs (4.8)\r\n{header};  ID X Y Lat Lon\r\n" + "\r\n".join(blocks))


def contest(folder, image, train, test):
    write_geotiff(folder / f"{CONTEST}_CASI.tif", image)
    write_regions(folder / f"{CONTEST}_Samples_TR.txt", train)
    write_regions(unpacked := folder / "samples.txt", test)
    with zipfile.ZipFile(folder / f"{CONTEST}_Samples_VA.zip", "w") as archive:
        archive.write(unpacked, "samples.txt")


def matlab(**files):
    def write(folder, *arrays):
        for name, content in files.items():
            scipy.io.savemat(folder / f"{name}.mat", content(*arrays))

    return write


HOUSTON_LAYOUTS = {
    "contest": contest,
    "one file": matlab(Houston=lambda image, train, test: {"input": image, "TR": train, "TE": test}),
    "transposed": matlab(
        Houstondata=lambda image, *_: {"x": image.transpose(1, 0, 2)},
        Houstonlabel=lambda _, train, test: {"y": (train + test).T},
        TR=lambda _, train, test: {"TR": np.where(train, train, -1.0)},
        TE=lambda _, train, test: {"TE": np.where(test, test, -1.0)},
    ),
    "generic names": matlab(
        HSI=lambda image, *_: {"HSI": image},
        gt=lambda _, train, test: {"gt": train + test},
        TRLabel=lambda _, train, test: {"TRLabel": train},
        TSLabel=lambda _, train, test: {"TSLabel": test},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", HOUSTON_LAYOUTS)
def test_houston_in_every_layout(tmp_path, real_data, layout):
    split = scipy.io.loadmat(real_data / "labels-only/houston_contest_split.mat")
    (tmp_path / "another scene").mkdir()
    scipy.io.savemat(tmp_path / "another scene/gt.mat", {"gt": np.ones((166, 600))})
    (tmp_path / "b").mkdir()
    HOUSTON_LAYOUTS[layout](
        tmp_path / "b", image := cube((349, 1905, 144)), split["houston_gt_tr"], split["houston_gt_te"]
    )
    scene = houston_2013.houston_2013(tmp_path)
    assert np.array_equal(scene.imagery.values, image)
    assert np.array_equal(
        scene.labels.clip(0), scipy.io.loadmat(real_data / "labels-only/Houston_gt.mat")["Houston_gt"]
    )
    assert sizes(scene) == (2832, 12_197)
    assert scene.class_names[15] == "Running Track"


@pytest.mark.parametrize(
    ("load", "file", "shape", "last_class"),
    [
        (pavia_university.pavia_university, "PaviaU.mat", (610, 340, 103), ("Shadows", 947)),
        (salinas.salinas, "salinas_corrected.MAT", (512, 217, 204), ("Vinyard_vertical_trellis", 1807)),
    ],
)
def test_scenes_with_real_labels(tmp_path, real_data, load, file, shape, last_class):
    shutil.copytree(real_data / "labels-only", tmp_path / "labels", copy_function=shutil.copyfile)
    scipy.io.savemat(tmp_path / file, {"cube": cube(shape)}, appendmat=False)
    scene = load(tmp_path)
    assert (scene.class_names[scene.labels.max()], (scene.labels == scene.labels.max()).sum()) == last_class
    assert "Pavia" not in file or sizes(scene) == (3921, 40_002)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("load", "stem", "shape", "write"),
    [
        (whu_hi.hanchuan, "WHU_Hi_HanChuan{}.mat", (1217, 303, 274), write_new_matlab),
        (whu_hi.longkou, "WHU-Hi-LongKou{}.bsq", (550, 400, 270), write_envi),
    ],
)
def test_whu_hi(tmp_path, load, stem, shape, write):
    (folder := tmp_path / "Matlab_data_format/WHU-Hi").mkdir(parents=True)
    write(folder / stem.format(""), image := cube(shape))
    write(folder / stem.format("_gt"), image[..., 0] % 10)
    scene = load(tmp_path)
    assert np.array_equal(scene.imagery.values, image)
    assert np.array_equal(scene.labels.clip(0), image[..., 0] % 10)


def test_an_uncorrected_scene_is_the_corrected_one_without_its_water_bands(tmp_path):
    image, water = cube((83, 86, 224)), [*range(107, 112), *range(153, 167), 223]
    scipy.io.savemat(tmp_path / "SalinasA_gt.mat", {"salinasA_gt": image[..., 0] % 3})
    scipy.io.savemat(tmp_path / "SalinasA.mat", {"salinasA": image})
    uncorrected = salinas.salinas_a(tmp_path)
    scipy.io.savemat(tmp_path / "SalinasA_corrected.mat", {"salinasA_corrected": np.delete(image, water, axis=2)})
    corrected = salinas.salinas_a(tmp_path)
    assert (uncorrected.digest, corrected.notes) == (corrected.digest, [])
    assert "is the uncorrected scene" in uncorrected.notes[0]
    assert "drop_bands: [108-112" in swathbench.inspect(tmp_path / "SalinasA.mat", tmp_path / "SalinasA_gt.mat")


def test_real_salinas_a_and_indian_pines_fixed_split(real_data):
    scene = salinas.salinas_a(real_data)
    assert np.unique(scene.labels).tolist() == [-1, 1, 10, 11, 12, 13, 14]
    assert scene.imagery.values.min() == -9
    assert sum(sizes(indian_pines.indian_pines(real_data))) == 10_366


@pytest.mark.parametrize(
    "name", ["pavia-university", "salinas", "salinas-a", "houston-2013", "whu-hi-hanchuan", "whu-hi-longkou"]
)
def test_a_missing_benchmark_says_what_to_do(tmp_path, monkeypatch, name):
    monkeypatch.setenv("SWATHBENCH_DATA", str(tmp_path))
    with pytest.raises(InputError, match=f"under {tmp_path}.*data fetch {name}"):
        plan({"name": "s", "datasets": [name], "models": ["svm"]})


@pytest.mark.parametrize("name", ["houston-2013", "whu-hi-longkou"])
def test_a_closed_benchmark_says_where_to_get_it_and_put_it(tmp_path, name):
    with pytest.raises(InputError, match=f"http.*put them in {tmp_path / name}"):
        swathbench.fetch(name, data=tmp_path)


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (folder := tmp_path / "served").mkdir()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield folder, f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


def test_fetch_tries_mirrors_until_the_checksum_holds(project, served, capsys):
    folder, url = served
    (folder / "good").write_bytes(content := b"x" * 5000)
    (folder / "bad").write_bytes(content[:-1])
    urls = [f"{url}/{name}" for name in ("absent", "bad", "good")]
    Path("mine.py").write_text(f"""
import swathbench
@swathbench.dataset("mine", downloads=[swathbench.Download("a.bin", "{hashlib.sha256(content).hexdigest()}", {urls})])
def mine(): ...
""")
    (file,) = swathbench.fetch("mine", data="data", plugins=["mine.py"])
    assert (file, file.read_bytes()) == (project / "data/mine/a.bin", content)
    assert "wrong checksum" in capsys.readouterr().err

    (folder / "good").unlink()
    assert swathbench.fetch("mine", data="data", plugins=["mine.py"]) == [file]
    with pytest.raises(InputError, match=r"no address gave a\.bin"):
        swathbench.fetch("mine", data="elsewhere", plugins=["mine.py"])
    assert not list(Path("elsewhere/mine").iterdir())


def test_fetching_real_salinas_a_from_a_mirror(tmp_path, served, real_data):
    folder, url = served
    shutil.copytree(real_data / "scenes", folder / "scenes", copy_function=shutil.copyfile)
    assert len(swathbench.fetch("salinas-a", mirrors=[f"{url}/scenes/"], data=tmp_path / "data")) == 2
    assert "5,348 labelled pixels in 6 classes" in swathbench.inspect("salinas-a", data=tmp_path / "data")
