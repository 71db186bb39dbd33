import json
import os
import signal
import ssl
import struct
import subprocess
import sys
import urllib.parse
from pathlib import Path

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import sightmark
from helpers import cli, until
from sightmark.bench.console import http_client
from sightmark.bench.serving import serving
from sightmark_protocol import pictures

pytest.importorskip("fastapi")


@pytest.fixture(scope="module")
def served(poster_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("console") / "museum"
    with serving(folder, "--workers", "1", "--always-keys", "--console", "0") as running:
        with http_client(running) as web:
            assert (
                web.post("/api/recognize", content=poster_files["Cat"].read_bytes()).status_code
                == 409
            )
            web.post("/api/objects?name=Coffee.png", content=poster_files["Coffee"].read_bytes())
        yield running


@pytest.fixture
def web(served):
    with http_client(served) as client:
        yield client


def phone_token(web, may_add=False):
    return web.get("/api/phone-link", params={"may_add": may_add}).json()["link"].partition("=")[2]


def socket_to(web, token, **options):
    address = f"ws://{web.base_url.netloc.decode()}/api/track?token={token}"
    return connect(address, proxy=None, **options)


def step(socket, jpeg, **header):
    text = json.dumps(header).encode()
    socket.send(struct.pack(">I", len(text)) + text + jpeg)
    return json.loads(socket.recv(10))


def test_enrol_list_recognise_edit_and_remove(web, poster_files, shot):
    cat, name = poster_files["Cat"].read_bytes(), "a/../Chât ?#%"
    added = web.post(
        "/api/objects", params={"id": name, "title": "Le Chât noir"}, content=cat
    ).json()
    assert (added["id"], added["status"]) == (name, "added") and added["recognition"]["grade"]
    again = web.post("/api/objects?name=Coffee.png", content=cat).json()
    assert (again["id"], again["duplicates"]) == ("Coffee-2", [name])
    assert web.post("/api/objects?name=Coffee.png", content=cat).json()["status"] == "unchanged"

    first = web.get("/api/objects?limit=2").json()
    rest = web.get("/api/objects", params={"before": first["next"]}).json()
    assert [o["id"] for o in first["objects"] + rest["objects"]] == ["Coffee-2", name, "Coffee"]
    assert (first["total"], rest["next"]) == (3, None)
    assert [o["id"] for o in web.get("/api/objects?search=NOIR+chat").json()["objects"]] == [name]
    assert (
        web.patch("/api/object", params={"id": name}, json={"title": "Tabby"}).json()["title"]
        == "Tabby"
    )
    assert web.get("/api/objects?search=noir").json()["objects"] == []

    (found,) = web.post("/api/recognize", content=pictures.encode_jpeg(shot[0], 90)).json()[
        "objects"
    ]
    assert found["id"] == "Coffee" and abs(found["corners"] - shot[1]).max() < 2
    statuses = [
        web.delete("/api/object", params={"id": each}).status_code
        for each in (name, "Coffee-2", name)
    ]
    assert statuses == [204, 204, 404]


@pytest.mark.parametrize(
    ("method", "path", "options", "status", "cause"),
    [
        ("POST", "/api/objects", {"content": b"no picture"}, 400, "not a"),
        ("POST", "/api/recognize", {"content": b""}, 400, "not a picture"),
        ("POST", "/api/recognize", {"files": {"file": b"x"}}, 415, "--data-binary"),
        (
            "PATCH",
            "/api/object?id=Coffee",
            {"json": {"link": "javascript:alert(1)"}},
            400,
            "http://",
        ),
        ("PATCH", "/api/object?id=Coffee", {"json": {"titel": "x"}}, 422, "titel"),
        ("PATCH", "/api/object?id=Coffee", {"content": b" " * (2**20 + 1)}, 413, "1 MiB"),
        ("POST", "/api/objects", {"content": iter([bytes(2**20)] * 65)}, 413, "64 MiB"),
        ("GET", "/api/trace?name=../keys/own.secret", {}, 422, "name"),
    ],
)
def test_bad_requests_say_why(web, method, path, options, status, cause):
    answer = web.request(method, path, **options)
    assert answer.status_code == status and cause in answer.json()["error"]


def test_everything_needs_the_token_and_a_link_swaps_it_for_a_cookie(web, served):
    paths = [
        "/",
        "/phone",
        "/docs",
        "/openapi.json",
        "/web/console.js",
        "/api/picture?number=1",
        "/none",
    ]
    with httpx.Client(base_url=web.base_url, trust_env=False) as browser:
        assert {browser.get(path).status_code for path in (*paths, "/?token=wrong")} == {401}
        swapped = browser.get(served.addresses[-1])
        cookie, token = swapped.headers["set-cookie"], served.addresses[-1].partition("=")[2]
        assert swapped.headers["location"] == "/" and "HttpOnly" in cookie and token not in cookie
        assert [browser.get(path).status_code for path in paths] == [200] * 6 + [404]
    with pytest.raises(InvalidStatus):
        socket_to(web, "wrong")


def test_other_sites_are_kept_out_even_with_the_token(web):
    assert web.get("/api/objects", headers={"Host": "rebound.example"}).status_code == 400
    for origin in ("http://other.example", "null", "http://127.0.0.1:1"):
        assert web.delete("/api/object?id=Coffee", headers={"Origin": origin}).status_code == 403
        with pytest.raises(InvalidStatus):
            socket_to(web, phone_token(web), origin=origin)


def test_a_phone_can_only_add_and_only_if_allowed(web, poster_files):
    cat = poster_files["Cat"].read_bytes()
    viewer, adder = (
        {"Authorization": f"Bearer {phone_token(web, each)}"} for each in (False, True)
    )
    assert web.post("/api/objects", content=cat, headers=viewer).status_code == 403
    assert web.get("/api/details?id=Coffee", headers=viewer).json()["title"] == "Coffee"
    for method, path in (
        ("POST", "/api/objects?id=Coffee"), ("DELETE", "/api/object?id=Coffee"),
        ("GET", "/api/objects"),
        ("PATCH", "/api/object?id=Coffee"), ("GET", "/api/phone-link"), ("POST", "/api/devices"),
        ("GET", "/api/traces"),
    ):  # fmt: skip
        assert web.request(method, path, content=cat, headers=adder).status_code == 403
    assert (
        web.post("/api/objects?name=Coffee.png", content=cat, headers=adder).json()["id"]
        == "Coffee-2"
    )
    web.delete("/api/object?id=Coffee-2")


def test_the_socket_tracks_records_survives_rubbish_and_ends_with_its_link(web, shot, tmp_path):
    jpeg, times = pictures.encode_jpeg(shot[0], 80), iter(range(0, 10**6, 33))
    with socket_to(web, phone_token(web)) as socket:
        socket.send("text")
        assert "error" in json.loads(socket.recv(10)) and "error" in step(socket, jpeg[:300], ms=0)

        def recorded():
            return step(socket, jpeg, ms=(ms := next(times)), gyro=[[ms, 0, 0, 0]], record=True)

        assert until(lambda: recorded()["marks"])[0]["title"] == "Coffee"
        saved = step(socket, jpeg, ms=next(times))["saved"]
        web.delete("/api/phone-link")
        with pytest.raises(ConnectionClosed, match="ended"):
            step(socket, jpeg, ms=next(times))
    (tmp_path / "run.mcap").write_bytes(web.get("/api/trace", params={"name": saved}).content)
    with sightmark.Session(None) as replay:
        *_, (_, last) = replay.run(sightmark.open_source(tmp_path / "run.mcap").events)
    assert last.objects[0].id == "Coffee" and last.imu.state != "none"


def test_https_with_our_own_certificate_and_the_users_token(empty, tmp_path, monkeypatch):
    from sightmark.console import certificate
    from sightmark.console.options import ConsoleOptions

    options = ConsoleOptions(str(tmp_path), "", "192.0.2.7", 0)
    file, _ = certificate.files_for(options)
    made = (tmp_path / "keys/console.pem").read_bytes()
    assert (
        certificate.files_for(options)[0] == file
        and (tmp_path / "keys/console.pem").read_bytes() == made
    )
    monkeypatch.setenv("SIGHTMARK_CONSOLE_TOKEN", "my own & secret")
    with serving(empty, "--workers", "1", "--console", "0", "--certificate", file) as running:
        link = running.addresses[-1]
        assert link.startswith("https://") and urllib.parse.unquote(link).endswith(
            "=my own & secret"
        )
        answer = httpx.get(link, verify=ssl.create_default_context(cafile=file), trust_env=False)
        assert answer.status_code == 303 and "Secure" in answer.headers["set-cookie"]


def test_a_taken_port_says_so(web, empty):
    done = cli(
        "serve",
        empty,
        "--bind",
        "tcp://127.0.0.1:*",
        "--workers",
        "1",
        "--console",
        web.base_url.port,
    )
    assert done.returncode == 1 and "already in use" in done.stderr


def test_removing_one_picture_never_takes_more(web, poster_files):
    for name in ("Cat", "Astronaut"):
        web.post("/api/objects?id=two&name=image.jpg", content=poster_files[name].read_bytes())
    assert web.delete("/api/object?id=two&img=image.jpg").status_code == 400
    assert web.delete("/api/object?id=two&image=image.jpg").status_code == 204
    assert web.get("/api/object?id=two").json()["images"] == ["image-2.jpg"]
    web.delete("/api/object?id=two")


def test_schemathesis_finds_no_server_error(web, tmp_path):
    pytest.importorskip("schemathesis")
    done = subprocess.run(
        [sys.executable, "-m", "schemathesis.cli", "run", f"{web.base_url}/openapi.json",
         "-H", f"Authorization: {web.headers['Authorization']}", "--checks", "not_a_server_error",
         "--max-examples", "15", "--seed", "1", "--phases", "coverage,fuzzing"],
        capture_output=True, text=True, cwd=tmp_path, timeout=120,
    )  # fmt: skip
    assert done.returncode == 0 and "Tested: 7" in done.stdout, done.stdout


def test_a_console_that_dies_is_reported_and_comes_back_with_its_token(empty):
    def consoles(pid):
        threads = Path(f"/proc/{pid}/task").glob("*/children")
        children = (int(child) for thread in threads for child in thread.read_text().split())
        return [
            c for c in children if b"sightmark.console" in Path(f"/proc/{c}/cmdline").read_bytes()
        ]

    with serving(empty, "--workers", "1", "--console", "0") as running:
        for count in (3, 4):
            (console,) = consoles(running.process.pid)
            os.kill(console, signal.SIGKILL)
            until(lambda count=count: len(running.addresses) == count)
        assert running.log.read_text().count('"console died", "status": -9') == 2
        assert len({link.partition("=")[2] for link in running.addresses[1:]}) == 1
        with http_client(running) as web:
            assert web.get("/api/objects").json()["total"] == 0
        (console,) = consoles(running.process.pid)
    assert running.process.returncode == 0 and not Path(f"/proc/{console}").exists()
