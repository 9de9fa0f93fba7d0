"""Loading a scene of HanChuan's size, and predicting on scenes up to ten times that. The scenes are generated.

Each measurement is a process of its own. The files take 3 GiB of temporary space.
"""

from pathlib import Path

import numpy as np
import rasterio
import scipy.io
from watching import in_new_folder, watch

SHAPE = (1217, 303, 274)
FLOAT32_MIB = 4 * np.prod(SHAPE) / 2**20
LOAD = """
import sys
from pathlib import Path
from swathbench.datasets.files import files
from swathbench.platform.classification.preprocessing import preprocess
from swathbench.platform.classification.splits import BlockSplit, RandomSplit
scene = files(Path(sys.argv[1]), Path("labels.npy"))
scene.digest
for split in (RandomSplit(scene).draw(0), BlockSplit(scene).draw(0)):
    preprocess(scene.imagery, split.fit, 30)
"""
PLUGIN = """
import swathbench
from torch import nn
@swathbench.model("linear", recipe={"patch": 5, "epochs": 1, "batch_size": 256, "map": "labelled"})
def linear(bands: int, classes: int, patch: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(bands * patch * patch, classes))
"""


def write_geotiff(path: str, cube: np.ndarray, down: int = 1, across: int = 1) -> None:
    rows, columns, bands = cube.shape
    size = {"height": rows * down, "width": columns * across, "count": bands, "dtype": cube.dtype}
    with rasterio.open(path, "w", "GTiff", transform=rasterio.Affine.scale(2, -2), bigtiff="if_needed", **size) as file:
        for top in range(0, rows * down, rows):
            file.write(np.tile(np.moveaxis(cube, -1, 0), across), window=((top, top + rows), (0, columns * across)))


def measure(label: str, *words: str) -> None:
    seconds, memory = watch(*words, every_s=0.02)
    print(f"{label:42} {seconds:6.1f} s {max(memory):7,.0f} MiB, {max(memory) / FLOAT32_MIB:.1f}× the cube", flush=True)


def main() -> None:
    import swathbench

    rng = np.random.default_rng(0)
    cube = rng.random(SHAPE, np.float32)
    np.save("labels.npy", np.kron(rng.integers(17, size=(31, 8)), np.ones((40, 40), np.uint8))[: SHAPE[0], : SHAPE[1]])
    scipy.io.savemat("cube.mat", {"cube": cube})
    write_geotiff("cube.tif", cube)
    for file in ("cube.mat", "cube.tif"):
        measure(f"load, two splits and their PCAs: {file}", "-c", LOAD, file)

    Path("linear.py").write_text(PLUGIN)
    dataset = {"name": "large", "image": "cube.tif", "labels": "labels.npy"}
    study = {
        "name": "large",
        "plugins": ["linear.py"],
        "datasets": [dataset],
        "splits": ["random"],
        "models": ["linear"],
    }
    run_id = swathbench.run(study, in_process=True, quiet=True)["run_id"][0]
    for down, across in ((1, 1), (5, 1), (5, 2)):
        write_geotiff("scene.tif", (cube * 1000).astype(np.uint16), down, across)
        measure(
            f"predict, {down * across}× the pixels", "-m", "swathbench", "predict", run_id, "scene.tif", "-o", "map.tif"
        )


if __name__ == "__main__":
    with in_new_folder():
        main()
