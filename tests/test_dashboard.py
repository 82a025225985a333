"""The dashboard in a real browser, on one server whose cache version 0.1.0 began."""

import csv
import json
import os
import shutil
import tomllib
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright
from sqlalchemy import update

import replies
from fake_server import FakeServer
from processes import SOLVER, serving, tiny
from snugmap.store.tables import MapRow
from snugmap.store.trials import Trials
from snugmap.web.dashboard.pages import NAVIGATION
from snugmap.web.dashboard.spec_form import FORMS
from support import SPECS, derive, restore, service

HOSTILE = "=1+1<img src=x onerror=alert(1)></pre><script>alert(1)</script>"
TRIAL = {"proposer": "llm", "model": HOSTILE, "protocol": "direct", "suite": "paper", "points": 20}
TRIAL |= {"domain": "gasket", "seed": 0, "accepted": True, "any_order": 1, "details": {}}
TRIAL |= {"seconds": 2, "joules": 20, "energy_method": "estimated"}

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    home = tmp_path_factory.mktemp("site")
    restore("cache_0001", home)
    with FakeServer() as model, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("SNUGMAP_")]:
            patch.delenv(name)
        for name, value in {"HOME": home, "LLM_URL": model.url, "LLM_MODEL": "scripted"}.items():
            patch.setenv(f"SNUGMAP_{name}", str(value))
        running = service()
        old, unproved, broken, _ = running.maps.page(9, None)[0]
        facts = unproved | {"status": "enumerated", "proof": {"undecided": "a claim"}}
        with running.engine.begin() as connection:
            connection.execute(update(MapRow).filter_by(id=unproved["id"]).values(facts=facts))
        running.maps.withdraw(broken["id"], f"on the GPU {HOSTILE}")
        model.script(HOSTILE, f"{HOSTILE}\n```\n{replies.RIGHT['lower_triangle/isqrt']}\n```")
        maps = {"old": old, "enumerated": unproved, "withdrawn": broken}
        maps["triangle"] = derive(SPECS["lower_triangle"], "llm", protocol="direct", refresh=True)
        maps["menger"] = derive(SPECS["menger"], tile=(3, 3, 3))
        for n in range(3):
            Trials(running.engine).add(TRIAL | {"key": str(n), "ordered": 1 if n else 0.5})
        with serving() as client:
            client.maps = {name: f"/maps/{record['id']}" for name, record in maps.items()}
            client.model = model
            yield client


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def visiting(browser, site, **options):
    """No script may fail, and nothing may be asked of another host."""
    faults, address = [], str(site.base_url)
    with browser.new_context(base_url=address, **options) as context:
        page = context.new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", lambda r: r.url.startswith(address) or faults.append(r.url))
        yield page
    assert [fault for fault in faults if "status of 4" not in fault or "404" in fault] == []


@pytest.fixture
def page(browser, site):
    with visiting(browser, site, permissions=["clipboard-read", "clipboard-write"]) as page:
        yield page


def test_every_page_fits_a_phone(browser, site):
    addresses = [
        *NAVIGATION,
        "/kernels/new",
        *site.maps.values(),
        site.maps["menger"] + "?of=tiles",
    ]
    phone = {"viewport": {"width": 390, "height": 700}, "color_scheme": "dark"}
    with visiting(browser, site, **phone) as page:
        for address in addresses:
            assert page.goto(address).status == 200
            page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
            assert page.evaluate("document.documentElement.scrollWidth") <= 390, address
            assert page.locator("img[src=x], #explorer .bad").count() == 0


def test_pages_say_what_is_known(site):
    def text(name):
        return site.get(site.maps[name]).text

    assert "&lt;script&gt;alert(1)" in text("triangle") and "<script>alert" not in text("triangle")
    assert "Run on a CPU" in text("old") and "Version 0.1.0 derived it" in text("old")
    assert "This map is not proved" in text("enumerated")
    assert "Do not use this map" in text("withdrawn") and "SNUGMAP_INLINE" not in text("withdrawn")
    assert "snugmap bench menger.json --bits 32 --proposer solver" in text("menger")
    assert ">2/3<" in site.get("/models").text and ">~20" in site.get("/models").text
    assert next(csv.DictReader(site.get("/models/trials.csv").iter_lines()))["model"][0] == "'"
    for form in FORMS:
        answer = site.get("/new", params={"form": form})
        assert answer.status_code == 200 and "notice bad" not in answer.text


def test_search(page, site):
    page.goto("/")
    page.get_by_label("Search").fill("SPONGE tiles")
    expect(page.locator(".card")).to_have_count(1)
    page.get_by_label("Search").fill("")
    page.get_by_label("Status").select_option("withdrawn")
    expect(page.locator(".card").first).to_have_attribute("href", site.maps["withdrawn"])


def test_a_flat_map_by_pointer_and_keyboard(page, site):
    page.goto(site.maps["triangle"])
    tip, canvas = page.locator(".tip"), page.locator("canvas")
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight"):
        canvas.press(key)
    expect(tip).to_have_text("4 ↔ (2, 1)")
    page.get_by_label("index λ").fill("20")
    expect(tip).to_have_text("20 ↔ (5, 5)")
    page.get_by_label("j", exact=True).fill("2")
    expect(page.get_by_label("index λ")).to_have_value("17")
    page.get_by_label("n, as a slider").press("ArrowRight")
    expect(page.locator("#caption")).to_contain_text("325 points")
    box = canvas.bounding_box()
    canvas.hover(position={"x": box["width"] / 2 - 60, "y": box["height"] / 2 + 80})
    index, i, j = (int(each.input_value()) for each in page.locator(".probe input").all())
    assert index == i * (i + 1) // 2 + j and i > 12 > j
    page.get_by_role("link", name="Triton").press("Enter")
    expect(page.locator("#source pre")).to_contain_text("triton.jit")
    page.locator("#source .copy").click()
    served = site.get(f"/v1{site.maps['triangle']}/source?lang=triton").text
    assert page.evaluate("navigator.clipboard.readText()") == served


def test_a_solid_turns(page, site):
    page.goto(site.maps["menger"])
    canvas = page.locator("canvas")
    canvas.focus()
    before = canvas.screenshot()
    canvas.press("ArrowLeft")
    assert canvas.screenshot() != before
    canvas.hover()
    expect(page.locator(".tip")).to_be_visible()


def test_from_a_preview_to_a_benchmark(page):
    page.goto("/new")
    page.get_by_label("Condition, in Python").fill("0 <= v <= q")
    expect(page.locator("#explorer")).to_contain_text("unbounded")
    page.get_by_label("Proposer").select_option("solver")
    page.get_by_role("button", name="Derive the map").click()
    expect(page.locator(".panel.stack > .bad")).to_contain_text("unbounded")
    expect(page.get_by_label("Condition, in Python")).to_have_value("0 <= v <= q")
    page.get_by_label("Parameters").fill("")
    page.get_by_label("Condition, in Python").fill("0 <= v <= q < 50")
    expect(page.locator("#caption")).to_contain_text("1,275 points")
    page.get_by_role("button", name="Derive the map").click()
    expect(page.locator("#speed")).to_contain_text("No benchmark is stored")
    page.get_by_role("button", name="Benchmark it").click(timeout=120_000)
    expect(page.locator("#speed")).to_contain_text("On the CPU")
    expect(page.locator("#speed table").first).to_contain_text("bounding box")


def test_a_kernel_from_its_form_to_its_page(browser, site):
    with visiting(browser, site, viewport={"width": 390, "height": 700}) as page:
        page.goto("/kernels")
        page.get_by_role("link", name="pairwise_distance").click()
        form, build = page.locator("textarea"), page.get_by_role("button", name="Build the kernel")
        text = form.input_value().replace("** 2))", f"** 2))  # {HOSTILE} \\\\n")
        form.fill(text.replace("x[j, d]", "x[j + 1, d]"))
        build.click()
        expect(page.locator(".notice.bad")).to_contain_text("x")
        assert "x[j + 1, d]" in form.input_value()
        form.fill(text)
        page.get_by_label("Tiles").fill("48x48")  # which only its job refuses
        build.click()
        expect(page.locator("#progress")).to_contain_text("powers of 2")
        page.get_by_role("button", name="Edit it").click()
        assert tomllib.loads(form.input_value())["formula"] == tomllib.loads(text)["formula"]
        page.get_by_label("Tiles").fill("32x32")
        build.click()
        expect(page.locator("#verification")).to_contain_text("against the formula")
        assert page.locator("#formula msqrt munder").count() == 1
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        address = f"/kernels/{page.url.rpartition('/')[2]}"
        layout = site.get(f"/v1{address}").json()["layouts"][0]
        cells, reading = page.locator(".grid").first, page.locator("output").first
        for key in ("ArrowDown", "ArrowRight"):
            cells.press(key)
        assert layout["thread_value"]["stride"][0] == 1
        expect(reading).to_have_text("i + 0, j + 1: thread 1, value 0")
        page.locator(".banks").first.hover(position={"x": 2, "y": 2})
        expect(page.locator("output").nth(1)).to_have_text("bank 0, byte 0: element (0, 0)")
        page.get_by_role("link", name="OpenCL").click()
        served = site.get(f"/v1{address}/source?lang=opencl").text
        expect(page.locator("#source pre")).to_have_text(served)
        for listed in ("/jobs", "/kernels"):
            page.goto(listed)
            page.get_by_role("link", name="pairwise_distance").first.click()
            page.wait_for_url(address)


def test_words_and_a_check_without_scripts(browser, site):
    band = {"vars": ["i", "j"], "where": "0 <= i < n and 0 <= j < n and abs(i - j) <= w"}
    site.model.script(json.dumps({"spec": band}))
    with visiting(browser, site, java_script_enabled=False) as page:
        page.goto("/new?form=words")
        page.get_by_role("button", name="Draft a spec").click()
        expect(page.get_by_label("Condition, in Python")).to_have_value(band["where"])
        page.get_by_label("w", exact=True).fill("0")
        page.get_by_role("button", name="Draw").click()
        expect(page.locator(".easel svg path")).to_have_count(24)
        page.goto("/check")
        page.get_by_label("Your code").fill("def map(index, n):\n    return index, 0")
        page.get_by_role("button", name="Check it").click()
        expect(page.locator(".verdict")).to_contain_text("At n = 2, index 2")


def test_a_batch(page, site):
    files = {"a.json": tiny(1), "=b.json": {"name": "b", "points": "points.csv"}}
    page.goto("/batches")
    page.get_by_label("Files").set_input_files(
        [
            {"name": name, "mimeType": "text/plain", "buffer": json.dumps(spec).encode()}
            for name, spec in files.items()
        ]
    )
    page.locator("textarea").fill(json.dumps(tiny(2)))
    page.get_by_label("Proposer").select_option("solver")
    page.get_by_role("button", name="Start the batch").click()
    expect(page.get_by_role("link", name="Download the headers")).to_be_visible()
    rows = list(csv.DictReader(site.get(f"{page.url}/results.csv").iter_lines()))
    assert [row["state"] for row in rows] == ["succeeded", "failed", "succeeded"]
    assert rows[1]["error"].startswith("'=b.json: points: must be a list")


def test_refusals_are_pages(site):
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert (
        "frame-ancestors 'none'" in site.get("/", headers=link).headers["content-security-policy"]
    )
    assert site.get("/v1/maps", headers=link).status_code == 403
    for answer, status in [
        (site.get("/", headers=link | {"Sec-Fetch-Dest": "iframe"}), 403),
        (site.get("/", headers={"Sec-Fetch-Site": "same-site"}), 403),
        (site.get("/", headers=link | {"Host": "example.com"}), 403),
        (site.post("/new", headers=link), 403),
        (site.post("/check", headers={"Origin": "http://example.com"}), 403),
        (site.get("/nowhere", headers={"Accept": "text/html"}), 404),
        (site.get("/maps/none"), 404),
        (site.get("/?page=0"), 422),
        (site.post("/new", data={"form": "where", "bits": "7"}), 422),
        (site.post("/batches"), 422),
        (site.post("/check", data={"code": "x" * 2**21}), 413),
    ]:
        assert (answer.status_code, answer.headers["content-type"][:9]) == (status, "text/html")
    assert "usual size is drawn" in site.get(site.maps["triangle"] + "?size.n=many").text
    paths = site.get("/openapi.json").json()["paths"]
    assert {path for path in paths if not path.startswith("/v1/")} == {"/healthz", "/metrics"}


def test_signing_in(browser, monkeypatch):
    monkeypatch.setenv("SNUGMAP_TOKEN", "sesame")
    with serving("--roles", "none") as site, visiting(browser, site) as page:
        assert page.goto("/jobs?a=1").status == 401
        for token, outcome in (("wrong", "That is not the token"), ("sesame", "Workers")):
            page.get_by_label("SNUGMAP_TOKEN").fill(token)
            page.keyboard.press("Enter")
            expect(page.locator("main")).to_contain_text(outcome)
        (cookie,) = page.context.cookies()
        assert page.url.endswith("/jobs?a=1") and "sesame" not in cookie["value"]
        assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
        shown = f"{cookie['name']}={cookie['value']}"
        for headers, status in [
            ({"Cookie": shown, "Origin": str(site.base_url)}, 202),
            ({"Cookie": shown, "Origin": "http://example.com"}, 403),
            ({"Cookie": shown}, 403),
            ({"Cookie": shown.replace("=1", "=2"), "Origin": str(site.base_url)}, 401),
            ({"Authorization": f"Bearer {cookie['value']}"}, 401),
        ]:
            answer = site.post("/v1/batches", params=SOLVER, json=[tiny(0)], headers=headers)
            assert answer.status_code == status
        page.goto("/batches")
        page.get_by_role("link", name="1 spec").click()
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#progress")).to_contain_text("1 cancelled")
        page.goto("/")
        expect(page.locator("main")).to_contain_text("No map is stored yet")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("SNUGMAP_TOKEN")).to_be_visible()
        for wanted in ("//example.com", "/\\example.com", "http://example.com", "/\t/example.com"):
            answer = site.post("/sign-in", data={"token": "sesame", "next": wanted})
            assert answer.headers["location"] == "/"
