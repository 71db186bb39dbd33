import base64
import contextlib
import itertools
import json
import os
import shutil
import signal
import struct
import subprocess
import sys
import time
import types
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import devices
import sightmark
from helpers import COMMAND, cli, film, until, unused_endpoint
from sightmark.simulator.script import Script
from sightmark.simulator.webcam import Webcam
from sightmark_edge.events import MILLISECOND, DeviceState, Frame, Shed
from sightmark_edge.sensors import images
from sightmark_edge.sensors.mjpeg import JpegSplitter
from sightmark_edge.sensors.shedding import Governor
from sightmark_edge.tracking.track import Track
from sightmark_protocol import pictures
from sightmark_protocol.errors import PictureError, SourceError

RAMP = [
    pictures.encode_jpeg(np.full((48, 64, 3), level, np.uint8), 95) for level in range(0, 250, 2)
]


def opened(name):
    return contextlib.closing(sightmark.open_source(name).events)


def next_of(kind, events):
    return next(event for event in events if isinstance(event, kind))


def test_a_slow_reader_gets_the_newest_frame_and_the_cameras_own_jpeg():
    with Webcam(RAMP, 50) as camera, opened(camera.url.replace("//", "//me:a%40b@")) as events:
        before = next_of(Frame, events)
        time.sleep(0.5)
        after = next_of(Frame, events)
        assert time.monotonic_ns() - after.t_ns < 250 * MILLISECOND
    assert RAMP.index(after.encoded) - RAMP.index(before.encoded) == after.skipped + 1 > 10
    assert (after.pixels.shape, after.picture().shape) == ((48, 64), (48, 64, 3))
    assert base64.b64decode(camera.requests[0]["Authorization"].split()[1]) == b"me:a@b"


def test_a_stalled_stream_is_reported_without_its_password_and_reopened():
    with Webcam(RAMP) as camera, opened(camera.url.replace("//", "//me:secret@")) as events:
        next_of(Frame, events)
        camera.is_sending.clear()
        problem = next_of(DeviceState, events).problem
        assert "sends nothing" in problem and "secret" not in problem
        while len(camera.requests) < 2:
            next(events)
        camera.is_sending.set()
        assert next(e for e in events if isinstance(e, DeviceState) and not e.problem)
        next_of(Frame, events)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (b"404 Not Found", "404"),
        (b"401 No", "USER:PASSWORD"),
        (b"200 OK\r\nContent-Type: text/html", "/video"),
    ],
)
def test_a_wrong_address_says_why(answer, cause):
    def talk(link):
        while link.rfile.readline().strip():
            pass
        link.wfile.write(b"HTTP/1.0 " + answer + b"\r\n\r\n")

    with devices.tcp_server(talk) as port, pytest.raises(SourceError, match=cause):
        sightmark.open_source(f"http://127.0.0.1:{port}/")


def test_an_absent_camera_is_an_error_unless_a_profile_names_it(tmp_path):
    url = unused_endpoint().replace("tcp", "http")
    with pytest.raises(SourceError, match="refused"):
        sightmark.open_source(url)
    (tmp_path / "p.toml").write_text(f'[camera]\ndriver = "mjpeg"\nurl = "{url}"')
    with opened(tmp_path / "p.toml") as events:
        assert "refused" in next_of(DeviceState, events).problem


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 900), st.integers(3, len(RAMP[0]) - 3), st.binary(max_size=20))
def test_pictures_are_found_past_thumbnails_noise_and_torn_ones(chunk, torn, noise):
    exif = b"\xff\xe1" + struct.pack(">H", len(RAMP[9]) + 2) + RAMP[9]
    wanted = [RAMP[1], RAMP[2][:2] + exif + RAMP[2][2:], RAMP[3]]
    data = b"\r\n--x\r\n\r\n".join([noise, RAMP[0][:torn], RAMP[0], *wanted, b""])
    splitter = JpegSplitter()
    found = [
        jpeg
        for at in range(0, len(data), chunk)
        for _, jpeg in splitter.feed(data[at : at + chunk], 1)
    ]
    assert found[-3:] == wanted


def test_a_picture_bomb_is_refused_from_its_header():
    place = RAMP[0].index(b"\xff\xc0") + 5
    with pytest.raises(PictureError, match="past the limit"):
        images.frame_of(0, RAMP[0][:place] + b"\x7f\xff\x7f\xff" + RAMP[0][place + 4 :])


def rtp_jpeg(number, jpeg):
    """One frame as RFC 2435 has it, in RTSP's framing for TCP."""
    places = list(images.jpeg_segments(jpeg))
    tables = b"".join(jpeg[place + 5 : place + 69] for marker, place in places if marker == 0xDB)
    header = struct.pack(">2BH2I", 0x80, 0x80 | 26, number, number * 3000, 1)
    packet = header + struct.pack(">I4B2xH", 0, 1, 255, 64 // 8, 48 // 8, 128) + tables
    packet += jpeg[places[-1][1] + 14 :]
    return b"$\0" + struct.pack(">H", len(packet)) + packet


def test_an_rtsp_camera_is_read_and_reopened():
    plays = []

    def camera(link):
        while request := list(iter(lambda: link.rfile.readline().decode().strip(), "")):
            head, body, status = (
                [next(line for line in request if line.startswith("CSeq"))],
                "",
                "200 OK",
            )
            if request[0].startswith("DESCRIBE"):
                body = "v=0\r\ns=x\r\nm=video 0 RTP/AVP 26\r\na=control:video\r\n"
            elif request[0].startswith("SETUP"):
                head += ["Transport: RTP/AVP/TCP;unicast;interleaved=0-1", "Session: 1"]
                status = "200 OK" if any("TCP" in line for line in request) else "461 Unsupported"
            lines = [f"RTSP/1.0 {status}", *head, f"Content-Length: {len(body)}", "", body]
            link.wfile.write("\r\n".join(lines).encode())
            if request[0].startswith("PLAY"):
                plays.append(len(plays))
                for number in range(45):
                    link.wfile.write(rtp_jpeg(number, RAMP[50 * len(plays) % 125]))
                    time.sleep(1 / 30)
                return

    with devices.tcp_server(camera) as port, opened(f"rtsp://127.0.0.1:{port}/live") as events:
        frames = (event for event in events if isinstance(event, Frame))
        assert next(frames).pixels.mean() == pytest.approx(100, abs=4)
        frame = next(frame for frame in frames if frame.pixels.mean() > 150)
        assert 0 < time.monotonic_ns() - frame.t_ns < 5000 * MILLISECOND


@pytest.fixture(scope="module")
def v4l2(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("gcc"):
        pytest.skip("no compiler")
    library = tmp_path_factory.mktemp("v4l2") / "camera.so"
    source = Path(__file__).with_name("fixtures") / "v4l2_camera.c"
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", library], check=True)
    return lambda frame: {**os.environ, "LD_PRELOAD": str(library), "FRAME": str(frame)}


def test_a_v4l2_camera_is_recorded_as_its_own_jpeg_across_an_unplugging(
    v4l2, jpegs, endpoint, tmp_path
):
    frame, trace = tmp_path / "frame.jpg", tmp_path / "usb.mcap"
    frame.write_bytes(jpegs[0])
    command = [*COMMAND, "track", "/dev/zero", "--server", endpoint, "--json", "--record", trace]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=v4l2(frame), **pipes) as process:
        try:
            next(line for line in process.stdout if "Astronaut" in line)
            frame.rename(tmp_path / "away")
            assert "V4l2 /dev/zero" in process.stderr.readline()
            (tmp_path / "away").rename(frame)
            next(line for line in process.stderr if "the camera works again" in line)
        finally:
            process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 0
    assert {e.encoded for e in sightmark.open_source(trace).events if isinstance(e, Frame)} == {
        jpegs[0]
    }
    assert "repeats the recorded run exactly" in cli("track", trace).stderr


def test_a_yuyv_camera_has_the_drivers_stamps(v4l2, endpoint, tmp_path, root):
    ramp = np.broadcast_to(np.linspace(16, 235, 400, dtype=np.uint8), (300, 400))
    (tmp_path / "frame").write_bytes(np.dstack([ramp, np.full_like(ramp, 128)]).tobytes())
    done = cli("doctor", "/dev/zero", "--seconds", 1, "--json", env=v4l2(tmp_path / "frame"))
    measured = {
        k: v for line in done.stdout.splitlines() for k, v in json.loads(line)["measured"].items()
    }
    assert (measured["size"], measured["mean_grey"]) == ([400, 300], pytest.approx(127, abs=3))
    assert 20 <= measured["age_ms"] < 100


class Picamera2:
    """As its manual describes it. Its rows are padded, and its cable comes loose once."""

    calls = None

    def __init__(self, number):
        self._count, self._is_waiting = 0, False

    @staticmethod
    def global_camera_info():
        return [{"Model": "imx708", "Id": "/base/soc/i2c0mux/imx708@1a"}]

    def create_video_configuration(self, main, lores, controls, queue=True):
        assert lores["format"] == "YUV420" and main["size"] >= lores["size"] and not queue
        return {"lores": {"size": (lores["size"][0] // 2 * 2, lores["size"][1])}}

    def configure(self, configuration):
        self.camera_configuration = lambda: configuration

    def capture_request(self, wait):
        self._count += 1
        self._is_waiting = self._count == 3 and "flush" not in self.calls
        if self._is_waiting:
            raise TimeoutError
        time.sleep(0.02)
        planes = np.full((72, 128), 128, np.uint8)
        planes[:48] = np.arange(128) * (np.arange(128) < 100)
        about = {"SensorTimestamp": time.monotonic_ns(), "ExposureTime": 8000}
        self.calls.append(about["SensorTimestamp"])
        release = lambda: self.calls.append("release")  # noqa: E731
        return types.SimpleNamespace(
            make_array=lambda _: planes, get_metadata=lambda: about, release=release
        )

    def start(self):
        self.calls.append("start")

    def cancel_all_and_flush(self):
        self._is_waiting = False
        self.calls.append("flush")

    def close(self):
        self.calls.append("hang" if self._is_waiting else "close")


def test_picamera2_gives_the_y_plane_at_mid_exposure_and_restarts(monkeypatch):
    monkeypatch.setitem(sys.modules, "picamera2", types.SimpleNamespace(Picamera2=Picamera2))
    monkeypatch.setattr(Picamera2, "calls", calls := [])
    with devices.reading("camera", driver="picamera2", size=[101, 48], readout_ms=20) as (
        frames,
        _,
    ):
        until(lambda: len(frames) > 3)
    assert frames[0].pixels.tolist() == [list(range(100))] * 48
    assert frames[0].picture().shape == (48, 100, 3)
    assert frames[0].t_ns == calls[1] + (10 - 4) * MILLISECOND
    named = [call for call in calls if isinstance(call, str)]
    assert named[:6] == ["start", "release", "release", "flush", "close", "start"]
    assert "not found" in devices.problem_of("camera", driver="picamera2", device=1)


def changes(governor, busy_s, seconds, start_s):
    times = start_s + np.arange(1, 30 * seconds) / 30
    return [shed for now_s in times if (shed := governor.note_frame(busy_s, now_s))]


def test_work_is_shed_under_load_or_heat_and_taken_up_again(root):
    def heat(celsius):
        devices.write_tree(root, {"sys/class/thermal/thermal_zone0/temp": celsius * 1000})

    governor, starts = Governor(75, 0), itertools.count(0, 15)
    assert changes(governor, 0.020, 15, next(starts)) == []
    assert changes(governor, 0.032, 15, next(starts)) == [Shed(1, "load"), Shed(2, "load")]
    assert changes(governor, 0.005, 15, next(starts)) == [Shed(1, "load"), Shed(0)]
    for celsius, expected in (
        (81, [Shed(2, "heat")]),
        (79, []),
        (74, [Shed(1, "heat")]),
        (70, [Shed(0)]),
    ):
        heat(celsius)
        assert changes(governor, 0.005, 15, next(starts)) == expected


def test_an_overloaded_reader_is_told_to_shed():
    with Webcam(RAMP, 60) as camera, opened(camera.url) as events:
        for event in itertools.islice(events, 200):
            if isinstance(event, Shed):
                break
            time.sleep(0.03)
    assert event == Shed(1, "load")


def test_shedding_keeps_every_object_with_fewer_looks(posters, endpoint, monkeypatch):
    script = Script(distance_m=((0, 1.7),), along_m=((0, 0.7), (1, 0.75)))
    sequence = film(
        {name: posters[name.strip()] for name in ("Astronaut", "Coffee", "Coffee ", "Astronaut ")},
        script,
        seconds=1,
    )
    events, follow, looks = list(sequence.source().events), Track.follow, []
    monkeypatch.setattr(
        Track, "follow", lambda *given: looks.append(given[2].number) or follow(*given)
    )
    with sightmark.Session(endpoint, reply_delay_ms=100) as session:
        last = list(session.run([Shed(2), *events]))[-1][1]
    assert looks.count(last.frame) == 3
    found = sorted(last.objects, key=lambda each: each.anchor)
    for each, truth in zip(found, sequence.truth(last.frame), strict=True):
        np.testing.assert_allclose(each.corners, truth.corners, atol=1.5)
