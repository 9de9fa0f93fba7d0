import re
import subprocess
from importlib.metadata import requires

import pytest
from packaging.requirements import Requirement
from ruamel.yaml import YAML

from support import ROOT, plan

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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


def test_slurm_example_parses():
    assert subprocess.run(["bash", "-n", ROOT / "examples/slurm.sbatch"]).returncode == 0


@pytest.mark.parametrize("file", sorted((ROOT / "examples").glob("*.yaml")), ids=lambda file: file.name)
def test_example_studies_expand(file):
    assert plan(file).rows


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
