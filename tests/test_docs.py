"""Runs each page's examples in order, on small generated data and at toy size."""

import json
import re
import shlex
import shutil
import signal
from pathlib import Path

import pytest
import typer

import swathbench
from swathbench.cli import app

from support import ROOT, mlflow_runs, plan, toy_size

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a browser, a cluster, the internet or a user's own files, and have tests of their own.
ONLY_PARSED = re.compile(r"board |fetch |--address|field\.tif|scene\.tif|my-study")


def run_command(line):
    words = shlex.split(line, comments=True)[1:]
    if ONLY_PARSED.search(line):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("swathbench", words)
        return
    if "RUN_ID" in words:
        words[words.index("RUN_ID")] = mlflow_runs()[-1].info.run_id
    if words[0] == "run":
        words += ["--in-process", *(f"--set={key}={json.dumps(value)}" for key, value in toy_size(words[1]).items())]
    if words[0] == "predict":
        words = ["image.npy" if word == "indian-pines" else word for word in words]
    assert not app(words, standalone_mode=False)


@pytest.mark.slow
@pytest.mark.parametrize("page", [it for it in PAGES if "```" in it.read_text("utf-8")], ids=lambda page: page.name)
def test_the_examples_work(page, home, any_dataset, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    shutil.copytree(ROOT / "examples", "examples")
    for language, text in re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "yaml":
            named = re.match(r"# (\S+\.yaml)", text)
            whole = text if "models:" in text else f"{text}models: [svm]"
            Path("my_model.py").exists() or swathbench.new("model", "my-model")
            (file := Path(named[1] if named else "example.yaml")).write_text(whole, "utf-8")
            assert plan(file).rows
        elif language == "python":
            exec(text, {"__name__": "__main__"})
        elif language == "sh":
            for line in re.findall(r"^swathbench .*", text.replace("\\\n", ""), re.MULTILINE):
                run_command(line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]
