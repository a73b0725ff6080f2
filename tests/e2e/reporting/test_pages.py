"""The pages of a run, of two runs, of baselines and of an audit, in Chromium."""

from pathlib import Path

import pytest
from support.audit_files import audit, own_mutants, row
from support.browser import browser, view
from support.judging import Bench
from support.reports import HOSTILE, folder, result

import assay
from assay.mutation.folder import write

__all__ = ["browser", "view"]

STORED = Path(__file__).parents[1] / "released/stored"
SHOWN = HOSTILE.replace("\x1b", "\\x1b")
LONG = "/a_long_folder_of_benchmarks/level1/50_conv_standard_2D__square_input__square_kernel"
KERNEL = "import os\ndef kernel(x):\n    return x.softmax(1)\n"
SCROLLING_TABLES = (
    "[...document.querySelectorAll('.wide')].filter((e) => e.scrollWidth > e.clientWidth).length"
)
LEAST_CONTRAST = """() => {
  const linear = (value) => ((value / 255 + 0.055) / 1.055) ** 2.4;
  const luminance = (colour) => {
    const [red, green, blue] = colour.match(/\\d+/g).map(linear);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const page = luminance(getComputedStyle(document.body).backgroundColor);
  const colours = [...document.querySelectorAll("main *")].map((each) => getComputedStyle(each).color);
  const ratios = colours.map((colour) => luminance(colour) / page);
  return [page, Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)))];
}"""


@pytest.fixture
def page(browser, view):
    """Fails on any message in the console, which includes a breach of the policy, and on any request."""
    page, trouble = browser.new_page(**view, offline=True), []
    page.set_default_timeout(20_000)
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))
    yield page
    assert (trouble, page.title()[:5], page.locator("img").count()) == ([], "Assay", 0)
    page.close()


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("audit"), "cpu")
    mutants = own_mutants(
        bench.folder,
        ("always exits", "return", "os._exit(3); return"),
        ("exits on negatives", "return", "x.min() < 0 and os._exit(3); return"),
        (HOSTILE, "x.softmax(1)", "x.exp() / x.exp().sum(1, keepdim=True)"),
        ("misspelt", "return", "return ("),
    )
    text = "import torch\ndef inputs(): return [torch.rand(8, 32)]\ndef reference(x): return x.softmax(1)\n"
    return audit(bench, text, KERNEL, mutants=mutants, limit=0)


def visit(page, path):
    page.goto(Path(path).as_uri())


def column(page, section, number):
    return page.locator(f"#{section} .data > tbody > tr > td:nth-child({number})").all_inner_texts()


def opened(page, button):
    button.click()
    return button.locator("xpath=ancestor::tr/following-sibling::tr[1][@class='opened']").inner_text()


@pytest.mark.parametrize("kind", ["run", "comparison", "baselines", "audit"])
def test_a_page_fits_and_is_legible_in_light_and_dark(page, kind, request, tmp_path):
    if kind == "audit":
        path = Path(request.getfixturevalue("audited").out, "audit.html")
    elif kind == "baselines":
        path = assay.report(request.getfixturevalue("baselines")).files[0]
    else:
        results = [result(f"{LONG}{n % 2}.py", n + 0.5, n, replay=LONG * 3, reason=HOSTILE) for n in range(4)]
        run = folder(tmp_path / f"run{'_of_a_long_name' * 3}", results)
        other = request.getfixturevalue("second") if kind == "comparison" else None
        path = assay.report(run, against=other, by="problem").files[0]
    visit(page, path)
    opened(page, page.locator(".disclosure").first)
    width = page.viewport_size["width"]
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        page.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.evaluate(SCROLLING_TABLES) == 0
        assert 300 < page.locator("figure .plot").first.bounding_box()["width"] < width
        lightness, contrast = page.evaluate(LEAST_CONTRAST)
        assert (lightness > 0.5, contrast >= 4.5) == (scheme == "light", True)
    policy = page.locator("meta[http-equiv]").get_attribute("content")
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    page.locator("footer summary").click()
    assert "Permission to use, copy, modify" in page.inner_text("footer")


def test_search_takes_statuses_and_several_words_and_only_matches_what_is_shown(page, tmp_path):
    results = [
        result("relu", "wrong_answer", reason="The tail differs.", log="a secret timeout"),
        result("gelu", "wrong_answer", reason="The head differs.", replay="assay judge relu"),
        result("tanh", "timeout", reason="The answer came late, and is wrong."),
    ]
    visit(page, assay.report(folder(tmp_path / "run", results, {"silu": ["absent.py"]})).files[0])
    for query, found in {
        "wrong_answer": ["relu", "gelu"],
        '"wrong answer"': ["relu", "gelu"],
        "“wrong answer”": ["relu", "gelu"],
        " DIFFERS  relu ": ["relu"],
        "timeout": ["tanh"],
        "secret": [],
        "replay": [],
        "missing absent.py": ["silu"],
    }.items():
        page.get_by_label("Search the verdicts").fill(query)
        assert column(page, "verdicts", 1) == found, query


def test_search_passes_over_a_shared_folder_and_finds_a_problem_that_did_not_change(page, tmp_path):
    first, second = (
        folder(tmp_path / name, [result(f"{LONG}/relu", 1.0), result(f"{LONG}/gelu", speedup)])
        for name, speedup in (("first", 1.0), ("second", 2.0))
    )
    visit(page, assay.report(first, against=second).files[0])
    for section, name in (("changes", "problems"), ("verdicts", "verdicts")):
        page.get_by_label(f"Search the {name}").fill("benchmarks")
        assert column(page, section, 1) == []
    page.get_by_label("Search the problems").fill("relu")
    assert [each.strip() for each in column(page, "changes", 1)] == ["relu"]


def test_verdicts_are_sorted_filtered_and_opened(page, first, second):
    visit(page, assay.report(first, against=second).files[0])
    verdicts = page.locator("#verdicts")
    for expected in (["b", "c", "c", "a", "a"], ["a", "a", "c", "c", "b"]):
        verdicts.get_by_role("button", name="Speed-up").click()
        assert column(page, "verdicts", 2)[:5] == expected
    page.get_by_label("Filter the verdicts").select_option("Missing")
    assert column(page, "verdicts", 3) == ["absent.py"]
    page.get_by_label("Filter the verdicts").select_option("Refused, but pass the source's rules")
    assert SHOWN in opened(page, verdicts.locator(".disclosure"))
    curves = page.locator("#curve [aria-label=line] path").all()
    assert [curve.bounding_box()["height"] > 50 for curve in curves] == [True, True]


def test_a_long_run_is_shown_a_page_at_a_time_and_searched_whole(page, tmp_path):
    results = [result(f"p{n}", "timeout", log=f"log of {n}.") for n in range(510)]
    visit(page, assay.report(folder(tmp_path / "run", results)).files[0])
    page.get_by_role("button", name="Next").click()
    assert (page.inner_text("#verdicts output"), column(page, "verdicts", 1)[0]) == ("26 to 50 of 510", "p25")
    page.get_by_label("Search the verdicts").fill("p507")
    assert "log of 507." in opened(page, page.locator("#verdicts .disclosure"))


def test_a_run_without_verdicts_has_a_page(page, tmp_path):
    visit(page, assay.report(folder(tmp_path / "run", [])).files[0])
    assert page.inner_text("#verdicts output") == "0 of 0"


def test_the_page_of_two_runs_opens_on_the_problems_that_changed(page, two_runs):
    visit(page, assay.report(two_runs[0], against=two_runs[1]).files[0])
    titles = ["Slower", "Lost", "Faster", "Gained", "Only in the first run", "Only in the second run"]
    assert column(page, "changes", 2) == titles
    assert column(page, "changes", 1)[0].split() == ["old/slower.py", "=", "/srv/new/slower.py"]
    assert column(page, "changes", 5)[0].startswith("0.0833x")
    assert page.locator("#scatter [aria-label=dot] path").count() == 3
    page.locator("#scatter [aria-label=dot] path").first.hover()
    assert "12x to 1x" in page.locator("#scatter [aria-label=tip] text").text_content()


def test_the_baselines_page_has_each_compilers_figures_the_ties_and_every_sample(page, baselines):
    visit(page, assay.report(baselines).files[0])
    assert page.locator("#compilers tbody tr").first.inner_text().split() == [
        "gcc",
        "-O1",
        "3",
        "0.1x",
        "2x",
        "2x",
    ]
    assert column(page, "variants", 6) == ["tie: gcc -O2, -O3 = clang -O3", "clang -O1, -O2, -O3"]
    assert (column(page, "kinds", 6), column(page, "variants", 3)) == (["1"], ["6", "12"])
    for strip, count in zip(page.locator("td.strip").all(), (18, 6, 12), strict=True):
        assert "\n".join(strip.locator("circle").all_text_contents()).count("-O") == count
    bars = page.locator("#histograms rect").all_text_contents()
    assert sum(int(title.split()[2]) for title in bars) == 18
    slowest = page.locator("#kinds circle", has_text="0.1x").bounding_box()["x"]
    assert page.locator("#kinds .plot").bounding_box()["x"] < slowest
    assert slowest < page.locator("#kinds .plot text", has_text="1/4").bounding_box()["x"]
    assert "400" in opened(page, page.get_by_role("button", name="add-f32-16"))
    assert SHOWN in page.inner_text("main")


def test_an_audit_records_the_suites_that_a_mutant_never_met(audited):
    given_up, exits = row(audited, "exits on negatives"), row(audited, "always exits")
    assert "had already crashed or hung on signed, " in given_up.untried["edges"]
    assert not given_up.untried.keys() & {"original", "stock", *given_up.killed_by}
    assert [kill.suites for kill in exits.kills] == [("original",)]
    assert exits.untried.keys() == exits.killed_by.keys() - {"original"}
    overflows = row(audited, "onerror")
    assert {suite for kill in overflows.kills for suite in kill.suites} == overflows.killed_by.keys()
    assert all("expected" in kill.reason for kill in overflows.kills)


def test_the_matrix_tells_a_pass_from_a_suite_that_was_not_tried_and_shows_the_evidence(page, audited):
    visit(page, Path(audited.out, "audit.html"))
    for mutant, label, words in (
        ("exits on negatives", "stock: passes", ""),
        ("exits on negatives", "signed: killed by a crash, a memory fault or a hang", "exited"),
        ("exits on negatives", "edges: not tried", "had already crashed"),
        ("always exits", "edges: not tried, and counted as killed", "the problem's own inputs"),
        ("misspelt", "original: not tried", "does not build"),
        ("The unmutated kernel", "lowest: not tried", "no random integers"),
        ("onerror", "huge: killed by a wrong answer", "is nan, expected"),
    ):
        line = page.locator(".matrix tr", has=page.locator("th", has_text=mutant))
        assert words in opened(page, line.get_by_label(label, exact=True))
    page.locator(".survivors summary").click()
    assert page.locator(".survivor").count() == len(audited.problems[0].survivors) == 2
    assert SHOWN in page.inner_text(".survivors")


def test_each_of_many_problems_gets_its_matrix_when_it_is_opened(page, tmp_path):
    released = assay.Audit.model_validate_json((STORED / "audit/summary.json").read_text())
    write(tmp_path, released.model_copy(update={"problems": released.problems * 2}))
    visit(page, tmp_path / "audit.html")
    assert page.locator(".matrix").count() == 0
    page.locator("#problem-2 > summary").click()
    page.wait_for_selector("#problem-2 .matrix")
    assert page.locator(".matrix tbody tr").count() == len(released.problems[0].mutants) + 1
