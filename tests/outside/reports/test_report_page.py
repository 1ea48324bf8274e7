"""report.html in Chromium. Every page must log no error and make no request."""

import json

import networks
import numpy as np
import pytest
import tflite_layers as ops
from board_logs import counters, kit_log
from plans import network
from playwright.sync_api import expect, sync_playwright
from quantised import Net, Trial, classifier
from reports import HOSTILE, SHOWN, U55, collapsing, document, launch, opened

import cli

CHARTS = ["graph", "layers", "timeline", "memory", "bandwidth", "roofline", "errors"]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    made = Trial(classifier(), tmp_path_factory.mktemp("page"), count=8)
    cli.compile_model(made.model, U55, made.folder, "--calib", made.calibration, "--pareto")
    made.page = made.folder / "report.html"
    made.report = document(made.page)
    made.convolutions = [i for i, node in enumerate(made.report["nodes"]) if node.get("macs")]
    return made


def test_what_is_not_proven_on_silicon_is_shown(browser, trial, save, tmp_path):
    path = save(network(lambda b: ops.matmul(b, (2, 40, 48), (2, 48, 36))))
    cli.compile_model(path, U55, tmp_path, "--on-npu", "all")
    with opened(browser, tmp_path / "report.html") as page:
        expect(page.locator("#unproven li")).to_contain_text("encodes while it runs")
        page.locator("#unproven button").click()
        expect(page.locator("#details h2")).to_contain_text("MatMul")
    with opened(browser, trial.page) as page:
        expect(page.locator("#unproven")).to_have_count(0)


def test_a_board_s_log_is_shown(browser, trial, tmp_path):
    model, log, path = trial.folder / "model.tgx", tmp_path / "board.log", tmp_path / "page.html"
    counted = counters(model)
    log.write_text(kit_log(counted | {"NPU_ACTIVE": 2 * counted["NPU_ACTIVE"]}))
    cli.call("profile", model, "--observed", log, "--report", path)
    with opened(browser, path) as page:
        expect(page.locator("#observed tbody tr").first).to_contain_text("\u221250%")
        expect(page.locator("header")).not_to_contain_text("none was measured")


def test_compression_has_its_curves(browser, trial, tmp_path):
    flags = ("--calib", trial.calibration, "--compress", "--min-sqnr", 15)
    report = cli.compile_model(trial.model, U55, tmp_path, *flags)
    with opened(browser, tmp_path / "report.html") as page:
        expect(page.locator("#compression .chart svg")).to_have_count(2)
        rows = page.locator("#compression tbody tr")
        expect(rows).to_have_count(len(report["quantisation"]["compression"]))
        expect(rows.filter(has_text="(chosen)")).to_have_count(1)
    with opened(browser, trial.page) as page:
        expect(page.locator("#compression")).to_have_count(0)


def assert_selected(page, index):
    expect(page.locator("#details h2")).to_contain_text(f"#{index} ")
    for view in ("graph", "layers"):
        expect(page.locator(f"#{view} .selected")).to_have_attribute("data-node", str(index))


def marks(page):
    """The outline of the selection in each chart."""
    return [page.locator(f"#{name} path.selected").first.get_attribute("d") for name in CHARTS[2:]]


def click_outline(page, chart, outline):
    x, y = page.locator(f"#{chart} .chart svg").evaluate(
        """(svg, d) => {
            svg.scrollIntoView({block: 'center'});
            const path = svg.appendChild(document.createElementNS(svg.namespaceURI, 'path'));
            path.setAttribute('d', d);
            const {x, y, width, height} = path.getBoundingClientRect();
            path.remove();
            return [x + width / 2, y + height / 2];
        }""",
        outline,
    )
    page.mouse.click(x, y)


def test_the_first_screen_has_the_five_answers(browser, trial):
    with opened(browser, trial.page, viewport={"width": 1280, "height": 720}) as page:
        for answer in trial.report["answers"]:
            card = page.locator(f"#answer-{answer['id']}")
            expect(card).to_contain_text(answer["headline"])
            expect(card).to_be_in_viewport(ratio=1)
        expect(page.locator("#next li").first).to_be_in_viewport(ratio=1)
        assert "Needs" in page.inner_text("#answer-fit")
        with page.expect_download() as saving:
            page.get_by_text("Save JSON").click()
        assert json.loads(saving.value.path().read_text()) == trial.report


def test_a_layer_is_marked_in_every_view_and_leads_to_its_registers(browser, trial):
    first, second = trial.convolutions[0], trial.convolutions[-2]
    with opened(browser, trial.page) as page:
        page.click(f"#graph [data-node='{first}']")
        assert_selected(page, first)
        before = marks(page)
        page.click(f"#layers tr[data-node='{second}']")
        assert_selected(page, second)
        assert all(a != b for a, b in zip(before, marks(page), strict=True))
        assert page.locator("#errors .histogram").count() == 2
        for chart in ("roofline", "errors"):
            page.click(f"#layers tr[data-node='{second}']")
            click_outline(page, chart, before[CHARTS.index(chart) - 2])
            assert_selected(page, first)
        written = [x for x in trial.report["tensors"] if x["writers"] == [first]][-1]
        assert f"sram+{written['address']}" in page.inner_text("#tensors")
        for number, instruction in enumerate(trial.report["instructions"]):
            if instruction["node"] == first:
                page.click(f"#instructions [data-number='{number}']")
                shown = page.inner_text("#registers")
                assert instruction["text"] in shown
                assert all(f"{k} *\t{v}" in shown for k, v in instruction["registers"].items())
        assert "OFM_BASE0" in shown


def test_the_table_sorts_and_searches(browser, trial):
    nodes = trial.report["nodes"]

    def rows():
        return page.eval_on_selector_all("#layers tbody tr", "all => all.map(x => +x.dataset.node)")

    with opened(browser, trial.page) as page:
        page.click("#layers th >> text=Time")
        assert rows() == sorted(range(len(nodes)), key=lambda i: -nodes[i].get("cycles", -1))
        page.click("#layers th >> text=Time")
        assert nodes[rows()[0]]["cycles"] == min(x["cycles"] for x in nodes if "cycles" in x)
        page.fill("#layers input", "DEPTHW")
        assert [nodes[i]["op"] for i in rows()] == ["Conv depthwise"]
        page.fill("#layers input", "no such layer")
        assert not rows() and "No layer matches" in page.inner_text("#layers")


def test_time_zooms_in_all_three_charts_and_keys_do_what_the_mouse_does(browser, trial):
    def ticks(name):
        return page.locator(f"#{name} text[text-anchor=middle]").all_text_contents()[:3]

    with opened(browser, trial.page) as page:
        page.click(f"#graph [data-node='{trial.convolutions[1]}']")
        whole = ticks("timeline")
        page.click("#timeline >> text=Selected layer")
        close = ticks("timeline")
        assert close != whole and close == ticks("memory") == ticks("bandwidth")
        page.locator("#timeline .chart").hover()
        page.mouse.down()
        page.mouse.move(100, page.locator("#timeline .chart").bounding_box()["y"] + 40, steps=3)
        page.mouse.up()
        assert ticks("timeline") != close
        page.locator("#timeline button").last.focus()
        page.keyboard.press("Tab")
        page.keyboard.press("0")
        assert ticks("timeline") == whole
        page.keyboard.press("+")
        assert ticks("timeline") != whole
        page.keyboard.press("ArrowRight")
        assert_selected(page, trial.convolutions[1] + 1)
        page.locator("#layers tbody button").nth(2).press("Enter")
        assert_selected(page, 2)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_contrast_in_either_theme_and_fits_a_phone(browser, trial, scheme):
    def luminance(selector, style):
        colour = page.eval_on_selector(selector, f"x => getComputedStyle(x).{style}")
        parts = np.array(colour[4:-1].split(","), float) / 255
        return np.where(parts > 0.04045, ((parts + 0.055) / 1.055) ** 2.4, parts / 12.92) @ weights

    weights, size = [0.2126, 0.7152, 0.0722], {"width": 390, "height": 800}
    with opened(browser, trial.page, color_scheme=scheme, viewport=size) as page:
        ground = luminance("section", "backgroundColor")
        assert (ground > 0.5) == (scheme == "light")
        for selector, style in [("td", "color"), (".note", "color"), ("svg .label", "fill")]:
            page.wait_for_selector(selector)
            low, high = sorted([ground, luminance(selector, style)])
            assert (high + 0.05) / (low + 0.05) > 4.5
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        page.get_by_text("Light or dark").click()
        assert (luminance("section", "backgroundColor") > 0.5) == (scheme == "dark")


@pytest.mark.parametrize("scripts", [True, False])
def test_names_stay_text(browser, save, scripts):
    path = save(networks.with_cpu_island(output_name=HOSTILE))
    path = path.rename(path.with_name("<img src=x>.tflite"))
    cli.compile_model(path, U55, path.parent)
    with opened(browser, path.with_name("report.html"), java_script_enabled=scripts) as page:
        assert path.name in page.inner_text("h1") and "1 of 4 layers" in page.inner_text("body")
        if scripts:
            page.click("#graph [data-node='3']")
            assert page.inner_text(".full-name") == SHOWN
            page.click("#answer-fallback button")
            assert_selected(page, 1)
        assert page.locator("img").count() == 0 and page.locator("script").count() == 2


def test_a_long_model_is_shown_a_part_at_a_time(browser, tmp_path):
    n = Net((1, 8))
    x = n.x
    for index in range(600):
        x = n.add(["Sin", "Erf"][index % 2], x)
    cli.call("profile", n.output(x).save(tmp_path), "--report", tmp_path / "page.html")
    with opened(browser, tmp_path / "page.html") as page:
        page.fill("#layers input", "Erf599")
        page.click("#layers tbody tr")
        page.fill("#layers input", "")
        page.locator("#graph .chart").press("ArrowLeft")
        assert_selected(page, 598)
        assert "501–600 of 600" in page.inner_text("#layers")
        assert page.locator("#graph .node").count() < 300
        page.eval_on_selector("#graph .chart", "frame => frame.scrollTo(0, 0)")
        page.click("#graph [data-node='0']")
        assert_selected(page, 0)


def test_a_collapse_leads_the_page_of_a_diagnosis(browser, tmp_path):
    trial = Trial(collapsing(), tmp_path, count=8)
    found = trial.diagnose("--plain", "--weights", "per-tensor", "--report", tmp_path / "page.html")
    with opened(browser, tmp_path / "page.html") as page:
        expect(page.locator("#answer-accuracy [aria-label='a problem']")).to_be_visible()
        assert page.locator("#charts section").first.get_attribute("id") == "errors"
        assert found["culprits"][0]["cause"] in page.inner_text(".culprits")
        assert page.inner_text(".full-name") == found["culprits"][0]["name"]


def test_a_comparison_leads_to_each_targets_report(browser, trial):
    targets = ["cpu", "hybrid", "intel-npu", "ethos-u65-256"]
    flags = [word for target in targets for word in ("--target", target)]
    path = trial.folder / "compared.html"
    cli.call("compare", trial.model, *flags, "--cores", 2, "--on-npu", "all", "--report", path)
    assert [row["report"]["target"].split()[0] for row in document(path)["targets"]] == targets
    with opened(browser, path) as page:
        for target in targets:
            page.click(f"#targets button:has-text('{target}')")
            assert f" on {target}" in page.inner_text("h1")
            page.click("#graph [data-node='1']")
            assert_selected(page, 1)
            assert ("Core 1" in page.inner_text("main")) == (target == "hybrid")
            page.get_by_text("All targets").click()
