import shutil
import signal

import pytest
from playwright.sync_api import expect, sync_playwright

from support import mlflow_runs, run_here, study, wait_until

AWKWARD = "a_b & <i>50%</i>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
QUIET += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_link_opens_on_the_ranked_table(home, start):
    run_here(study({"name": "tiny", "label": "dropped", "width": 3}))
    models = {"name": "tiny", "label": "weak", "lr": 1e-9}, {"name": "tiny", "label": AWKWARD}, "position"
    frame = run_here(study(*models, seeds=2))
    ranked = frame.groupby("label")["test/oa"].mean().sort_values(ascending=False)

    board = start("board", "s")
    link = wait_until(lambda: board.output.strip())
    board.observe()
    assert board.listening == {"127.0.0.1"}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.set_viewport_size({"width": 2200, "height": 900})
        page.goto(link)
        names = page.locator(".ag-pinned-left-cols-container [role=row] a")
        expect(names).to_have_count(3, timeout=60_000)
        shown = sorted(names.all(), key=lambda name: name.bounding_box()["y"])
        assert ranked.index[0] == "position"  # but a control never wins
        labels = [*ranked.index[1:], "position [control]"]
        assert [name.inner_text() for name in shown] == [f"{label} · field · random" for label in labels]
        for heading in ("OA", "OA std", "train_s", "energy_uj"):
            expect(page.locator(".ag-header").get_by_text(heading, exact=True)).to_be_visible()
        page.locator(".ag-pinned-left-cols-container [row-index='0'] button").first.click()
        expect(names).to_have_count(5)
        assert {url.split("/")[2] for url in requested if url.startswith("http")} == {link.split("/")[2]}
    board.send_signal(signal.SIGTERM)
    assert board.finish() == 0
    assert wait_until(lambda: not board.survivors())
    means = [run.data.metrics["OA"] for run in mlflow_runs("summary")]
    assert sorted(means, reverse=True) == pytest.approx(list(ranked), rel=1e-4)
