import re
import shutil
import subprocess
import zipfile
from importlib.metadata import requires

import pytest
from packaging.requirements import Requirement
from ruamel.yaml import YAML

from support import PIP, ROOT, plan


def test_cluster_file_passes_rays_schema_and_is_closed_to_the_world():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(YAML(typ="safe").load(ROOT / "cluster.yaml"))
    validate_config(config)
    commands = [line for key, lines in config.items() if key.endswith("_commands") for line in lines]
    for line in commands:
        subprocess.run(["bash", "-n", "-c", line], check=True)
    everything = "\n".join(commands)
    assert config["auth_mode"] == "token"
    assert config["available_node_types"]["gpu-worker"]["resources"]["GPU"] > 1
    assert "RAY_USAGE_STATS_ENABLED=0" in everything
    assert "--host 127.0.0.1" in everything
    assert "0.0.0.0" not in everything
    assert "ray-wheels" not in everything  # the nightly build that Ray's defaults would install
    allowed = {it.name: it.specifier for it in map(Requirement, requires("swathbench"))}
    pins = dict(re.findall(r"(\w+)(?:\[\w+\])?==([\d.]+)", everything))
    assert pins.keys() == {"ray", "mlflow", "optuna", "torch"}
    assert all(version in allowed[name] for name, version in pins.items())


@pytest.mark.slow
def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    shutil.copytree(ROOT / "src", tmp_path / "src", ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    expected = {it.relative_to(tmp_path / "src").as_posix() for it in (tmp_path / "src").rglob("*") if it.is_file()}
    subprocess.run([*PIP, "wheel", "--no-deps", "--no-build-isolation", "."], cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert expected - set(wheel.namelist()) == set()


def test_slurm_example_parses():
    assert subprocess.run(["bash", "-n", ROOT / "examples/slurm.sbatch"]).returncode == 0


@pytest.mark.parametrize("file", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda file: file.name)
def test_example_studies_expand(file):
    assert plan(file).rows
