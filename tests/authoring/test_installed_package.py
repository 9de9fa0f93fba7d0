import shutil
import subprocess

import pytest

from support import PIP, ROOT, command, save, study


@pytest.mark.slow
def test_an_installed_package_contributes_and_its_faults_stay_its_own(home, project, monkeypatch):
    source, site = shutil.copytree(ROOT / "examples/package", project / "source"), project / "site"
    subprocess.run([*PIP, "install", "--no-deps", "--no-build-isolation", "--target", site, source], check=True)
    monkeypatch.setenv("PYTHONPATH", str(site))
    (site / "example_models/needy.py").write_text("import a_library_that_is_missing")
    listed = command("list", "models")
    assert "spectral-mlp" in listed.stdout
    assert "example_models.needy could not be loaded: ModuleNotFoundError" in listed.stderr

    done = command("run", save(study("spectral-mlp", "position")), "--in-process")
    assert (done.returncode, "spectral-mlp" in done.stdout) == (0, True)

    text = (site / "example_models/spectral_mlp.py").read_text()
    (site / "example_models/twin.py").write_text(text.replace("spectral-mlp", "svm"))
    assert "two models are named 'svm'" in command("list", "models").stderr
