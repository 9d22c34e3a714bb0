"""The trace, and the page as Chromium shows it."""

import json
from collections import defaultdict
from itertools import pairwise

import pytest

from tests.mapping.commands import line_of
from tests.profiling.runs import BYTES, profile

MARKUP = "</script><img src=x onerror=document.title=1><b>&amp;"
PROGRAM = f"""
    int main(int argc, char **argv) {{
      double *a = ramp(1), *b = ramp(2); // {MARKUP}
      int steps = atoi(argv[1]);
    #pragma omp target data map(tofrom: b[0:N])
      for (int t = 0; t < steps; t++) {{
    #pragma omp target map(to: a[0:N])
        for (int i = 0; i < N; i++) b[i] += a[i];
      }}
    }}"""


@pytest.fixture(scope="module")
def program(build, tmp_path_factory):
    return build(tmp_path_factory.mktemp("outputs"), PROGRAM, "<i>é&lt.c")


@pytest.fixture(scope="module")
def browser(system_tool):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=system_tool("chromium"))


def _opened(browser, path):
    """Also gives the page's errors and all that it has asked for, as they come."""
    page, events = browser.new_page(), []
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("console", lambda message: events.append(message.text))
    page.on("request", lambda request: events.append(request.url))
    page.goto(path.as_uri())
    return page, events


def _waste_pixels(page):
    return page.evaluate("""() => {
        const canvas = document.getElementById("timeline");
        const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return data.filter((red, at) => at % 4 == 0 && red > 200 && data[at + 2] < 60).length;
    }""")


def test_the_page_shows_findings_timeline_and_source_as_text(browser, program, tmp_path):
    source, binary = program
    profile(tmp_path, binary, "20", MARKUP, options=["--html", "page.html"])
    page, events = _opened(browser, tmp_path / "page.html")
    line = line_of(source, "map(to: a")

    row = page.locator("#findings tbody", has_text="duplicate-transfer")
    cells = row.locator("td").all_inner_texts()
    assert (cells[1], cells[4], cells[5]) == ("19", "a", f"{source}:{line}")
    row.click()
    assert page.locator("#source .chosen").get_attribute("data-line") == str(line)
    assert "duplicate-transfer of a" in page.inner_text("#source")

    assert MARKUP in page.inner_text("#source")
    assert MARKUP in page.inner_text("#command")
    assert page.locator("img, b, #findings i").count() == 0

    assert _waste_pixels(page)
    whole = page.locator("#timeline").screenshot()
    page.click("#zoom-in")
    assert page.locator("#timeline").screenshot() != whole
    assert events == [(tmp_path / "page.html").as_uri()]

    profile(tmp_path, binary, "1", options=["--html", "clean.html"])
    page, _ = _opened(browser, tmp_path / "clean.html")
    assert (_waste_pixels(page), page.inner_text("#findings tfoot").strip()) == (0, "None.")


@pytest.mark.parametrize("steps", [20, 60_000])
def test_the_trace_accounts_for_every_operation_however_many(program, tmp_path, steps):
    profile(tmp_path, program[1], str(steps), options=["--trace", "trace.json"])
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert len(spans) <= 200_001
    assert sum(one["args"]["count"] for one in spans if one["cat"] == "kernels") == steps
    wasted = [one["args"] for one in spans if one["name"].startswith("duplicate-transfer: send a")]
    assert sum(one["bytes"] for one in wasted) == (steps - 1) * BYTES
    tracks = defaultdict(list)
    for span in spans:
        tracks[span["pid"], span["tid"]].append(span)
    assert tracks.keys() == {(e["pid"], e["tid"]) for e in events if e["name"] == "thread_name"}
    for track in tracks.values():
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in pairwise(track))
