import http.server
import shutil
import threading
import time

import numpy as np
import pytest

import sightmark
from helpers import film
from sightmark.simulator.export import export
from sightmark_edge.display.video_writer import VideoWriter
from sightmark_edge.events import Frame, ImuSample
from sightmark_protocol import pictures
from sightmark_protocol.errors import SourceError

TURN = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])


@pytest.fixture(scope="module")
def exported(posters, tmp_path_factory):
    sequence = film(posters, seconds=0.2, size=(160, 120), cam_from_imu=TURN)
    folder = tmp_path_factory.mktemp("euroc")
    export(sequence, folder)
    return sequence, folder


def samples_of(folder):
    return [e for e in sightmark.open_source(folder).events if isinstance(e, ImuSample)]


def test_a_euroc_folder_holds_the_whole_sequence(exported):
    sequence, folder = exported
    source = sightmark.open_source(folder / "mav0")
    assert source.calibration.intrinsics == sequence.intrinsics
    np.testing.assert_allclose(source.calibration.cam_from_imu, TURN)
    for read, made in zip(source.events, sequence.source().events, strict=True):
        if isinstance(made, Frame):
            assert read.t_ns == made.t_ns
            assert np.array_equal(read.pixels, pictures.grey_copy(made.pixels))
        else:
            assert read == made


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: "Flight log\n\n" + text.replace("\n", ",\n,,,\n"),
        lambda text: "\n".join(reversed(text.splitlines())),
    ],
)
def test_tables_as_spreadsheets_save_them(exported, tmp_path, change):
    copy = shutil.copytree(exported[1], tmp_path / "copy")
    table = copy / "mav0/imu0/data.csv"
    table.write_text(change(table.read_text()))
    assert samples_of(copy) == samples_of(exported[1])


def test_a_rounded_time_names_its_line(exported, tmp_path):
    copy = shutil.copytree(exported[1], tmp_path / "copy")
    (copy / "mav0/imu0/data.csv").write_text("#header\n1.40364E+18,0,0,0,0,0,0\n")
    with pytest.raises(SourceError, match="line 2"):
        sightmark.open_source(copy)


def test_a_video_keeps_its_frames_and_times(tmp_path):
    writer = VideoWriter(tmp_path / "ramp.mp4", 25)
    for level in range(0, 200, 20):
        writer.write(np.full((48, 64, 3), level, np.uint8))
    writer.close()
    frames = list(sightmark.open_source(tmp_path / "ramp.mp4").events)
    assert [frame.t_ns for frame in frames] == [40_000_000 * number for number in range(10)]
    np.testing.assert_allclose([frame.pixels.mean() for frame in frames], range(0, 200, 20), atol=6)


class Streamer(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        for level in range(120):
            jpeg = pictures.encode_jpeg(np.full((240, 320, 3), 2 * level, np.uint8), 90)
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
            self.wfile.write(head.encode() + jpeg + b"\r\n")
            time.sleep(0.01)


def test_a_slow_reader_of_a_live_camera_skips_to_the_newest_frame():
    with http.server.HTTPServer(("127.0.0.1", 0), Streamer) as camera:
        threading.Thread(target=camera.handle_request, daemon=True).start()
        source = sightmark.open_source(f"http://127.0.0.1:{camera.server_port}/video")
        levels = []
        with pytest.raises(SourceError, match="stopped sending"):
            for frame in source.events:
                levels.append(frame.pixels.mean())
                time.sleep(0.1)
    assert source.is_live
    assert len(levels) < 60
    assert levels[-1] == pytest.approx(238, abs=3)
