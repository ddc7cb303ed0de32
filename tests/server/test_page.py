"""The page, in a real browser."""

import json
import shlex
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest
from browsing import DESKTOP, PHONE, chromium
from cameras import LoopbackServer
from helpers import write
from serving import PILLS, PillCamera, serving

from gluon_models.pipelines.plates.synthetic import PlateGenerator
from gluon_models.runs.spec import ModelSpec
from gluon_models.utils.image import write_image

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)
MARKUP = "<img src=x onerror=alert(1)>"
TOKEN = "4f1c0a9be27d"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def server(browser):
    """Its classes are named in markup."""

    def renamed(*arguments, read=ModelSpec.from_json):
        spec = read(*arguments)
        return replace(spec, classes=tuple(MARKUP + name for name in spec.classes))

    with pytest.MonkeyPatch.context() as patch, PillCamera() as camera:
        patch.setattr(ModelSpec, "from_json", renamed)
        with serving(source=camera.url, token=TOKEN) as client:
            patch.undo()
            yield client


@pytest.fixture
def page(browser, server, request):
    faults, device = [], getattr(request, "param", DESKTOP)
    with closing(browser.new_page(**device, http_credentials={"username": "", "password": TOKEN})) as page:
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.goto(server.url)
        yield page
    assert not faults


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_dropped_pictures_are_drawn_and_follow_the_slider(page, server):
    drop = """files => {
        const dataTransfer = new DataTransfer();
        for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
    }"""
    expect(page.locator("#live")).to_be_visible()
    page.evaluate(drop, [[f"{MARKUP}.png", list(PILLS.read_bytes())], [f"{MARKUP}.txt", [1, 2, 3]]])
    expect(page.locator("#results")).to_contain_text(MARKUP)
    expected = server.ask("POST", "/predict", PILLS.read_bytes(), {"Authorization": f"Bearer {TOKEN}"}).json
    assert json.loads(page.inner_text("#json")) == expected | {"image": f"{MARKUP}.png"}
    assert page.locator("#drawn").evaluate("image => image.decode().then(() => image.naturalWidth)") > 100
    page.fill("#threshold", "1")
    expect(page.locator("#json")).to_contain_text('"objects": []')
    page.locator("#strip button").last.click()
    expect(page.locator("#failure")).to_contain_text(f"{MARKUP}.txt: not an image")
    assert page.locator("img[src=x]").count() == 0


def drag(page, x0, y0, x1, y1):
    box = page.locator("#frame").bounding_box()
    start, end = (
        {"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]} for x, y in ((x0, y0), (x1, y1))
    )
    if page.evaluate("navigator.maxTouchPoints"):
        session = page.context.new_cdp_session(page)
        for kind, points in (("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])):
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    else:
        page.mouse.move(**start)
        page.mouse.down()
        page.mouse.move(**end)
        page.mouse.up()


@pytest.mark.parametrize("page", [DESKTOP, PHONE], ids=["mouse", "finger"], indirect=True)
def test_a_drawn_zone_and_line_take_effect_and_give_their_options(page, server):
    expect(page.locator("#frame")).to_be_visible()
    for kind, shares in (("zone", (0.95, 0.95, 0.05, 0.05)), ("line", (0.2, 0.5, 0.8, 0.6))):
        page.locator(f"#draw-{kind}").dispatch_event("click")
        drag(page, *shares)
        expect(page.locator("#options")).to_contain_text(f"--{kind}")
    state = server.ask("GET", "/watch", headers={"Authorization": f"Bearer {TOKEN}"}).json
    assert state["line"] + state["zone"] == pytest.approx([0.2, 0.5, 0.8, 0.6, 0.05, 0.05, 0.95, 0.95], abs=0.01)
    line, zone = (",".join(map(str, state[kind])) for kind in ("line", "zone"))
    assert page.text_content("#options") == f"--line {line} --zone {zone}"
    expect(page.locator("#events")).to_contain_text(MARKUP)
    expect(page.locator("#counts")).to_contain_text("enter")
    assert page.locator("#events img").first.evaluate("image => image.decode().then(() => image.naturalWidth)") > 100
    assert fits_the_screen(page) and page.locator("img[src=x]").count() == 0
    page.click("#clear")
    expect(page.locator("#options")).to_be_hidden()
    expect(page.locator("#counts")).to_be_empty()


def drop_paths(page, *paths):
    session, data = page.context.new_cdp_session(page), {"items": [], "files": list(map(str, paths))}
    for event_type in ("dragEnter", "dragOver", "drop"):
        parameters = {"type": event_type, "x": 200, "y": 200, "data": data | {"dragOperationsMask": 1}}
        session.send("Input.dispatchDragEvent", parameters)


def test_a_dropped_directory_adds_its_images_and_every_thumbnail_follows_the_slider(page, tmp_path):
    for name in ("photos/a.png", "photos/nested/b.PNG", "photos/a.xml", "labels/a.xml"):
        write(tmp_path / name, PILLS.read_bytes())
    expect(page.locator("#live")).to_be_visible()
    drop_paths(page, tmp_path / "photos", tmp_path / "labels")
    expect(page.locator("#strip img")).to_have_count(2)
    expect(page.locator("#strip button")).to_have_count(2)
    expect(page.locator("#drop-error")).to_have_text("labels: this directory contains no images.")
    unselected = page.locator("#strip img").last
    previous_source = unselected.get_attribute("src")
    page.fill("#threshold", "1")
    expect(unselected).not_to_have_attribute("src", previous_source)


def test_a_server_that_stops_responding_is_not_shown_as_live(page):
    expect(page.locator("#status")).to_have_text("Live")
    page.route("**/watch", lambda route: None)
    expect(page.locator("#status")).to_have_text("The server doesn't answer")
    page.unroute("**/watch")
    expect(page.locator("#status")).to_have_text("Live")
    expect(page.locator("#connection")).to_be_hidden()


def test_a_phone_follows_a_restart_with_another_model_and_copies_its_plate(browser, tmp_path):
    rng, generator = np.random.default_rng(0), PlateGenerator()
    scene = generator.backdrop(rng, (360, 580))
    scene[200:240, 100:220] = cv2.resize(generator.crop(rng)[0], (120, 40))
    write_image(tmp_path / "car.png", scene)
    with closing(browser.new_page(**PHONE, permissions=["clipboard-read"])) as page, PillCamera() as camera:
        with serving(source=camera.url, zone=[0, 0, 1, 1]) as first_server:
            page.goto(first_server.url)
            expect(page.locator("#events")).to_contain_text("enter")
        expect(page.locator("#connection")).to_be_visible()
        page.click("#clear")
        expect(page.locator("#refusal")).to_be_visible()
        page.set_input_files("#chooser", tmp_path / "car.png")
        with serving("plate", source=camera.url, port=first_server.port) as second_server:
            expected = second_server.ask("POST", "/predict", (tmp_path / "car.png").read_bytes()).json["plates"][0]
            expect(page.locator("#results")).to_contain_text(expected["text"])
            expect(page.locator("#results button")).to_be_in_viewport(ratio=1)
            page.click("#results button")
            assert page.evaluate("navigator.clipboard.readText()") == expected["text"] and fits_the_screen(page)
            page.click("#show-live")
            expect(page.locator("#name")).to_have_text("plate")
            expect(page.locator("#status")).to_have_text("Live")
            assert page.locator("#connection:visible, #refusal:visible, #events li, #counts div").count() == 0


def test_another_site_can_neither_see_the_camera_nor_change_a_setting(page, server):
    class OtherSite(LoopbackServer):
        def answer(self, request):
            request.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\nAnother site")

    attempts = """async url => (await Promise.allSettled([
        Object.assign(new Image(), {src: `${url}/frame.jpg`}).decode(),
        fetch(`${url}/frame.jpg`, {credentials: "include"}),
        fetch(`${url}/watch`, {
            method: "PATCH", credentials: "include", headers: {"Content-Type": "application/json"}, body: "{}",
        }),
        new Promise((onopen, onerror) => Object.assign(
            new EventSource(`${url}/events`, {withCredentials: true}), {onopen, onerror},
        )),
    ])).map(attempt => attempt.status)"""
    expect(page.locator("#frame")).to_be_visible()
    assert page.evaluate(attempts, server.url) == ["fulfilled"] * 4
    with OtherSite() as site:
        page.goto(f"http://127.0.0.1:{site.port}")
        assert page.evaluate(attempts, server.url) == ["rejected"] * 4


def test_named_lines_and_zones_are_all_shown(browser):
    regions = {"line": {"in": [0.2, 0, 0.2, 1], "Li's door": [0.8, 0, 0.8, 1]}, "zone": {MARKUP: [0, 0, 1, 1]}}
    with closing(browser.new_page()) as page, PillCamera() as camera, serving(source=camera.url, **regions) as client:
        page.goto(client.url)
        expect(page.locator("#counts")).to_contain_text(f"{MARKUP} enter")
        expect(page.locator("#counts")).to_contain_text("Li's door left")
        assert page.locator("#line line").count() == 2 and page.locator("img[src=x]").count() == 0
        names = [word.rpartition("=")[0] for word in shlex.split(page.text_content("#options"))[1::2]]
        assert names == ["in", "Li's door", MARKUP]
