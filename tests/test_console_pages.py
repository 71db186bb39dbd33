import contextlib
import json

import cv2
import numpy as np
import pytest

import sightmark
from helpers import ids_in, until
from sightmark.bench.browser import camera_flags, chromium
from sightmark.bench.serving import serving
from sightmark.simulator import town
from sightmark_protocol import pictures

pytest.importorskip("fastapi")
expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=20_000)
MARKUP = '<img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def console(browser, tmp_path_factory):
    with (
        sightmark.Catalogue(tmp_path_factory.mktemp("pages") / "museum") as catalogue,
        serving(catalogue, "--workers", "1", "--always-keys", "--console", "0") as served,
    ):
        yield catalogue, served


@contextlib.contextmanager
def opened(browser, link, **options):
    """Any script error, or request to another site, fails the test."""
    faults, origin = [], link.partition("?")[0].rpartition("/")[0]
    with contextlib.closing(browser.new_context(**options)) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda note: "Content Security" in note.text and faults.append(note))
        page.on(
            "request", lambda r: origin in r.url or r.url.startswith("data:") or faults.append(r)
        )
        page.goto(link)
        yield page
    assert not faults


@pytest.fixture
def held(console):
    yield console[0]
    console[0].remove(*(each.id for each in console[0].objects()))


@pytest.fixture
def page(browser, console, held):
    with opened(browser, console[1].addresses[-1]) as made:
        yield made


def named(page, name, role="button"):
    return page.get_by_role(role, name=name, exact=True)


def test_dropped_pictures_are_rated_and_a_bad_one_is_named(page, held, poster_files):
    expect(page.get_by_text("Nothing is enrolled yet")).to_be_visible()
    assert "token" not in page.url
    cat = list(poster_files["Cat"].read_bytes())
    page.evaluate(
        """(files) => { const dataTransfer = new DataTransfer();
        for (const [name, data] of files)
            dataTransfer.items.add(new File([new Uint8Array(data)], name));
        dispatchEvent(new DragEvent("drop", { dataTransfer })); }""",
        [["Cat.png", cat], ["notes.jpg", [1, 2]], ["Twin.png", cat]],
    )
    expect(page.locator(".card")).to_have_count(2)
    rows = page.locator(".added li")
    expect(rows.filter(has_text="Twin.png")).to_contain_text("The same picture as Cat")
    expect(rows.filter(has_text="notes.jpg")).to_contain_text("not added")
    expect(rows.filter(has_text="Cat.png")).to_contain_text("recognition: ")
    page.get_by_label("Search").fill("twi")
    expect(page.locator(".card b")).to_have_text(["Twin"])
    until(lambda: page.locator(".card img").evaluate("picture => picture.naturalWidth"))


def test_picked_corners_leave_the_wall_out(page, held, shot, tmp_path):
    cv2.imwrite(str(tmp_path / "wall.png"), shot[0])
    page.locator("input[type=file]").set_input_files(tmp_path / "wall.png")
    named(page, "Pick corners").click()
    until(lambda: page.locator(".picker img").evaluate("picture => picture.naturalWidth"))
    box = page.locator(".picker img").bounding_box()
    for handle, corner in zip(page.locator(".handle").all(), shot[1], strict=True):
        handle.hover()
        page.mouse.down()
        page.mouse.move(*(corner + 0.5) * box["width"] / shot[0].shape[1] + [box["x"], box["y"]])
        page.mouse.up()
    named(page, "Use these corners").click()
    expect(page.locator("dialog")).to_have_count(0)
    assert abs(held.recognize(shot[0])[0].corners - shot[1]).max() < 3


def test_editing_and_undoing_by_keyboard_alone(page, held, poster_files):
    held.add(poster_files["Cat"], description="Striped.")
    page.clock.install()
    page.reload()

    def press(name):
        target = page.get_by_role("button", name=name).first
        target.wait_for()
        until(
            lambda: (
                target.evaluate("e => e === document.activeElement") or page.keyboard.press("Tab")
            )
        )
        page.keyboard.press("Enter")

    press("Cat")
    expect(page.get_by_label("Title")).to_be_focused()
    page.keyboard.press("Control+a")
    page.keyboard.type(f"{MARKUP}\n")
    expect(page.locator(".card b")).to_have_text(MARKUP)
    expect(page.locator(".card")).to_be_focused()
    for is_undone in (True, False):
        press("onerror")
        press("Remove")
        expect(page.locator(".card")).to_have_count(0)
        if is_undone:
            press("Undo")
            expect(page.locator(".card")).to_have_count(1)
        assert [(o.title, o.description) for o in held.objects()] == [(MARKUP, "Striped.")]
        page.clock.fast_forward(9000)
    expect(page.get_by_text("Nothing is enrolled yet")).to_be_visible()
    assert held.objects() == [] and page.title() != "1"


def test_trying_a_photo_shows_the_matches_or_the_reason(page, held, posters, poster_files, shot):
    held.add(poster_files["Coffee"], poster_files["Astronaut"], kind="flat")
    named(page, "Try a photo", "link").click()
    expect(named(page, "Try a photo", "heading")).to_be_visible()

    def tried(pixels):
        file = {
            "name": "a.jpg",
            "mimeType": "image/jpeg",
            "buffer": pictures.encode_jpeg(pixels, 90),
        }
        page.locator("input[type=file]").set_input_files(file)
        return page.locator("main")

    expect(tried(shot[0])).to_contain_text("Recognised: Coffee")
    expect(page.locator(".stage polygon")).to_have_count(1)
    assert page.locator(".stage line").count() > 20
    borrowed = town.street(np.random.default_rng(0), posters["Astronaut"].shape[1::-1])
    borrowed[:190, 130:330] = posters["Astronaut"][:190, 130:330]
    expect(tried(borrowed)).to_contain_text("It comes close to Astronaut. Only")
    expect(tried(np.full((300, 400), 90, np.uint8))).to_contain_text("too little detail")


def test_mined_objects_are_plotted_split_merged_renamed_and_rejected(page, held, posters, tmp_path):
    visit = town.visit({name: posters[name] for name in ("Astronaut", "Coffee")}, 4, 0, seed=0)
    for number, each in enumerate(visit):
        (tmp_path / f"{number}.jpg").write_bytes(each.jpeg)
    rows = [{"file": f"{n}.jpg", **each.about.as_json()} for n, each in enumerate(visit)]
    (tmp_path / "photos.json").write_text(json.dumps(rows))
    astronaut, coffee = held.mine(tmp_path).objects
    named(page, "Mined", "link").click()
    expect(page.locator(".map circle")).to_have_count(2)
    page.locator(".map g", has_text="Astronaut").locator("circle").click()
    expect(page.locator("section h2")).to_have_text("Astronaut Mural")
    expect(page.locator(".photo rect")).to_have_count(4)
    expect(page.locator(".photo").first).to_contain_text("CC BY 4.0")

    named(page, "Merge…").click()
    named(page, "Merge").click()
    expect(page.locator(".photo")).to_have_count(8)
    assert ids_in(held, posters["Coffee"]) == held.mine(tmp_path).objects == [astronaut]
    for number in range(4, 8):
        page.get_by_label(f"Choose {number}.jpg").check()
    named(page, "Split off the chosen photos").click()
    expect(page.locator("section h2")).to_have_text("Coffee Mural")
    assert ids_in(held, posters["Coffee"]) == [coffee] and held.mine(tmp_path).objects == [
        astronaut,
        coffee,
    ]

    named(page, "Rename").click()
    page.get_by_label("Title").fill("The Cup")
    named(page, "Save").click()
    expect(page.locator("section h2")).to_have_text("The Cup")
    named(page, "Reject").click()
    expect(page.locator(".map circle")).to_have_count(1)
    page.reload()  # leaving ends the time to undo
    until(lambda: [each.id for each in held.objects()] == [astronaut])


def test_a_device_is_paired_watched_and_revoked(page, held, console, poster_files, shot):
    held.add(poster_files["Coffee"])
    named(page, "Devices", "link").click()
    named(page, "Pair a device").click()
    page.get_by_label("Name").fill(MARKUP)
    named(page, "Make a code").click()
    code = page.get_by_label("Pairing code").input_value()
    page.keyboard.press("Escape")
    row = page.locator("tr", has_text=MARKUP)
    with sightmark.Client(console[1].endpoint, key=code) as client:
        assert ids_in(client, shot[0]) == ["Coffee"]
        with pytest.raises(sightmark.SightmarkError):
            client.details("ghost")
        for text in ("now", " ms", "last: not_found"):
            expect(row).to_contain_text(text)
        row.get_by_role("button").click()
        named(page, "Revoke").click()
        expect(row).to_have_count(0)
        with pytest.raises(sightmark.SightmarkError):
            client.recognize(shot[0], timeout_s=1)


def test_the_api_page_lists_its_operations(page):
    page.goto(f"{page.url}docs")
    expect(page.locator(".operation")).to_have_count(7)


def test_a_phone_adds_tracks_opens_details_and_records(page, held, browser, shot, tmp_path):
    named(page, "Phone", "link").click()
    link = named(page, "Open it in this browser", "link")
    viewing = link.get_attribute("href")
    page.get_by_label("may also add").check()
    expect(link).not_to_have_attribute("href", viewing)
    drawn = cv2.imdecode(
        np.frombuffer(page.locator(".qr").screenshot(), np.uint8), cv2.IMREAD_GRAYSCALE
    )
    scanned = cv2.QRCodeDetectorAruco().detectAndDecode(cv2.resize(drawn, None, fx=2, fy=2))[0]
    assert scanned == link.get_attribute("href")

    flags = camera_flags(
        (np.roll(shot[0], abs(n), axis=1) for n in range(-8, 8)), tmp_path / "a.y4m"
    )
    with (
        contextlib.closing(
            browser.browser_type.launch(executable_path=chromium(), args=flags)
        ) as own,
        opened(own, scanned, viewport={"width": 390, "height": 780}) as phone,
    ):
        named(phone, "Start the camera").click()
        named(phone, "Add what is in view").click()
        phone.get_by_label("Title").fill("Espresso")
        named(phone, "Add").click()
        expect(phone.locator("dialog")).to_contain_text("recognition: ")
        named(phone, "Close").click()
        held.edit("Espresso", description=MARKUP)
        expect(phone.locator("#seen button")).to_have_text(["Espresso"])
        phone.locator("canvas").click()
        expect(phone.locator("dialog")).to_contain_text(MARKUP)
        named(phone, "Close").click()

        named(phone, "Record a trace").click()
        phone.evaluate(
            """setInterval(() => dispatchEvent(new DeviceMotionEvent("devicemotion",
            { rotationRate: { alpha: 0.9, beta: 0, gamma: -1.8 } })), 10)"""
        )
        expect(phone.locator("#rate")).to_contain_text("· gyro")
        phone.wait_for_timeout(500)
        named(phone, "Stop recording").click()
        with phone.expect_download() as download:
            named(phone, "Download", "link").click()
        download.value.save_as(tmp_path / "run.mcap")
        phone.goto(viewing.replace("/phone", "/"))
        assert phone.url.endswith("/phone")
    rates = [
        e.gyro for e in sightmark.open_source(tmp_path / "run.mcap").events if hasattr(e, "gyro")
    ]
    assert rates[0] == pytest.approx(np.radians([0.9, 0, -1.8]))
    page.reload()
    expect(page.get_by_role("link", name=download.value.suggested_filename)).to_be_visible()


def test_adding_again_undoes_a_removal(page, held, poster_files):
    held.add(poster_files["Cat"])
    page.reload()
    page.locator(".card").click()
    named(page, "Remove").click()
    expect(named(page, "Undo")).to_be_visible()
    page.locator("main input[type=file]").set_input_files(poster_files["Cat"])
    expect(page.locator(".card")).to_have_count(1)
    page.reload()
    expect(page.locator(".card")).to_have_count(1)
