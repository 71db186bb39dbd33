import os
import subprocess
import sys
import threading

import cv2
import numpy as np
import pytest
import zmq

import sightmark
from helpers import film, photograph, track_until, unused_endpoint
from sightmark.bench.serving import serving
from sightmark.simulator.script import Script
from sightmark_protocol.errors import PictureError, ServerUnavailableError


def test_a_catalogue_folder_starts_its_own_server(catalogue, shot):
    with sightmark.Session(os.fspath(catalogue)) as session:
        (found,) = track_until(session, shot[0], lambda result: result.objects).objects
    assert (found.id, found.state) == ("Coffee", "visual")
    np.testing.assert_allclose(found.corners, shot[1], atol=1)


@pytest.mark.parametrize("form", ["grey", "one channel", "bgra", "padded rows"])
def test_frames_as_cameras_give_them(endpoint, shot, form):
    grey = cv2.cvtColor(shot[0], cv2.COLOR_BGR2GRAY)
    frame = {
        "grey": grey,
        "one channel": grey[..., None],
        "bgra": cv2.cvtColor(shot[0], cv2.COLOR_BGR2BGRA),
        "padded rows": np.pad(grey, ((0, 0), (0, 64)))[:, :640],
    }[form]
    with sightmark.Session(endpoint, reply_delay_ms=0) as session:
        session.track(frame, 0)
        result = session.track(frame, 33_000_000)
    np.testing.assert_allclose(result.objects[0].corners, shot[1], atol=1)
    assert sightmark.draw_overlay(frame, result.objects).shape == (480, 640, 3)


@pytest.mark.parametrize(
    "frame", [None, np.zeros((9, 9)), np.zeros((9, 9, 2), np.uint8), np.zeros((0, 9), np.uint8)]
)
def test_a_bad_frame_is_explained(endpoint, frame):
    with sightmark.Session(endpoint) as session, pytest.raises(PictureError, match="a frame must"):
        session.track(frame)


def test_odd_sizes_and_times_are_survived(endpoint, shot):
    frames = [shot[0], shot[0], shot[0][:1, :1], shot[0][:3], shot[0][:, :2], *[shot[0]] * 12]
    times = [5, 5, 4, 10**18, 0, *range(10**9, 22 * 10**8, 10**8)]
    with sightmark.Session(endpoint, reply_delay_ms=50) as session:
        results = [session.track(*pair) for pair in zip(frames, times, strict=True)]
    assert [found.id for found in results[-1].objects] == ["Coffee"]


def test_imu_samples_from_another_thread_are_used(endpoint, posters):
    away = Script(pan_degrees=((0.4, 0), (1, 70)))
    sequence = film({"Coffee": posters["Coffee"]}, away, seconds=1)
    with sightmark.Session(endpoint, reply_delay_ms=100) as session:
        feeder = threading.Thread(
            target=lambda: [session.add_imu(s.t_ns, s.gyro) for s in sequence.imu_samples()]
        )
        feeder.start()
        for frame in map(sequence.frame, range(30)):
            result = session.track(frame.pixels, frame.t_ns)
            feeder.join()
    assert [found.state for found in result.objects] == ["offscreen"]


def test_a_silent_server_never_holds_up_a_frame(posters):
    frames = [photograph(posters, seed=seed)[0] for seed in range(3)]
    with zmq.Context() as context, context.socket(zmq.ROUTER) as silent:
        port = silent.bind_to_random_port("tcp://127.0.0.1")
        with sightmark.Session(f"tcp://127.0.0.1:{port}") as session:
            track_until(session, frames[0], lambda _: silent.poll(0))
            for number in range(30):
                assert session.track(frames[number % 3], 10**18 + number * 10**8).objects == ()
            requests = 0
            while silent.poll(200):
                requests += b"jpeg" in silent.recv_multipart()[-1]
    assert requests == 2


def test_tracking_outlives_the_server_and_says_so(catalogue, shot):
    address = unused_endpoint()
    with sightmark.Session(address) as session:
        assert address in track_until(session, shot[0], lambda r: r.server_problem).server_problem
        with serving(catalogue, bind=address):
            assert track_until(session, shot[0], lambda r: r.objects).server_problem is None
        assert (
            track_until(session, shot[0], lambda r: r.server_problem).objects[0].state == "visual"
        )


def test_a_recording_needs_its_server():
    with pytest.raises(ServerUnavailableError, match="no server answers"):
        sightmark.Session(unused_endpoint(), reply_delay_ms=100)


def test_tracking_loads_no_heavy_library(endpoint):
    program = (
        "import sys, numpy, sightmark\n"
        "with sightmark.Session(sys.argv[1]) as s: s.track(numpy.zeros((99, 99), 'uint8'))\n"
        "print(sorted({'numba', 'scipy', 'faiss', 'PIL', 'yaml', 'typer'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, endpoint], text=True) == "[]\n"


def test_positions_as_callers_have_them(endpoint, shot):
    with sightmark.Session(endpoint, reply_delay_ms=0) as session:
        session.set_position((np.float32(47.4), np.float32(8.5), np.int64(10)))
        session.track(shot[0], 0)
        assert session.track(shot[0], 1).objects
        with pytest.raises(sightmark.SightmarkError, match="latitude"):
            session.set_position((100, 0))
    with pytest.raises(sightmark.SightmarkError, match="closed"):
        session.track(shot[0])


def test_calibration_in_opencvs_shapes():
    assert sightmark.Intrinsics(500, 500, 320, 240, np.zeros((1, 5))).distortion == (0,) * 5
    with pytest.raises(sightmark.SightmarkError, match="Intrinsics"):
        sightmark.Calibration(np.eye(3))
