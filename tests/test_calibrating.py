import json

import cv2
import numpy as np
import pytest

import sightmark
from helpers import cli, film
from sightmark.simulator.export import export
from sightmark.simulator.script import Script
from sightmark_edge.calibration_files import write_calibration
from sightmark_edge.events import MILLISECOND, Frame
from sightmark_edge.results import corner_distance
from sightmark_edge.sensors.board import BoardViews
from sightmark_edge.sensors.waving import measure_mounting
from sightmark_protocol import geometry
from sightmark_protocol.errors import SettingsError, SourceError

SIZE = (480, 360)
PLAIN = sightmark.Intrinsics(400, 404, 245, 175, (-0.25, 0.08, 0.002, -0.001))
FISHEYE = sightmark.Intrinsics(210, 212, 243, 178, (-0.03, 0.01, 0, 0), is_fisheye=True)


def rays(lens, pixels):
    """By OpenCV, so that our own lens code is not its own judge."""
    undistort = cv2.fisheye.undistortPoints if lens.is_fisheye else cv2.undistortPoints
    return undistort(
        pixels.reshape(1, -1, 2).astype(float), lens.matrix(), np.array(lens.distortion)
    ).reshape(pixels.shape)


def all_rays(lens):
    return rays(lens, np.indices(SIZE).T).astype(np.float32)


def degrees_apart(first, second):
    return np.degrees(np.linalg.norm(cv2.Rodrigues(np.array(first).T @ second)[0]))


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    path = tmp_path_factory.mktemp("board") / "board.png"
    assert cli("calibrate", "board", path).returncode == 0
    return cv2.GaussianBlur(
        cv2.resize(cv2.imread(str(path), 0), (594, 420), interpolation=cv2.INTER_AREA), (0, 0), 1.2
    )


def photos_of(board, lens, tilt=0.5):
    chance, directions = np.random.default_rng(0), all_rays(lens)
    for _ in range(16):
        place = chance.uniform(-1, 1, 3) * [190, 130, 50] + [0, 0, 500 if lens.is_fisheye else 950]
        axes = cv2.Rodrigues(chance.uniform(-1, 1, 3) * [tilt, tilt, 0.3])[0]
        ray_from_board = np.column_stack([axes[:, 0], axes[:, 1], place]) @ geometry.translation(
            -297, -210
        )
        places = cv2.perspectiveTransform(directions, np.linalg.inv(ray_from_board))
        yield cv2.remap(board, places, None, cv2.INTER_LINEAR, borderValue=150)


@pytest.mark.parametrize("lens", [PLAIN, FISHEYE], ids=["plain", "fisheye"])
def test_the_lens_is_found_from_photos_of_our_own_board(board, tmp_path, lens):
    for number, photo in enumerate(photos_of(board, lens)):
        cv2.imwrite(str(tmp_path / f"{number}.png"), photo)
    write_calibration(
        file := tmp_path / "c.yaml", sightmark.Calibration(None, np.eye(3), 5 * MILLISECOND)
    )
    done = cli("calibrate", "camera", tmp_path, "-o", file, *["--fisheye"] * lens.is_fisheye)
    assert done.returncode == 0, done.stderr
    found = sightmark.read_calibration(file)
    assert (found.size, found.imu_offset_ns) == (SIZE, 5 * MILLISECOND)
    pixels = np.array([[100, 80], [240, 180], [380, 280.0]])
    assert abs(rays(found.intrinsics, pixels) - rays(lens, pixels)).max() < 0.008


def test_views_that_settle_nothing_are_refused(board):
    views = BoardViews()
    with pytest.raises(SourceError, match="0 different views"):
        views.fit(False)
    for photo in photos_of(board, PLAIN, tilt=0):
        views.add(photo)
    with pytest.raises(SourceError, match="tilt"):
        views.fit(False)


def test_the_imus_axes_and_offset_are_found_from_waving(posters, tmp_path):
    axes = cv2.Rodrigues(np.radians([3.0, -2, 93]))[0]
    script = Script(distance_m=((0, 1.5),), tremor=5)
    export(
        film(posters, script, seconds=3, size=(320, 240), cam_from_imu=axes, imu_offset_ms=-310),
        tmp_path / "waved",
    )
    done = cli("calibrate", "imu", tmp_path / "waved", "-o", tmp_path / "c.yaml", "--json")
    assert json.loads(done.stdout)["explained"] > 0.8
    found = sightmark.read_calibration(tmp_path / "c.yaml")
    assert degrees_apart(found.cam_from_imu, axes) < 1.5
    assert found.imu_offset_ns == pytest.approx(-310 * MILLISECOND, abs=MILLISECOND)


def test_a_device_that_lies_still_is_not_calibrated(posters):
    source = film(posters, Script(tremor=0), seconds=1, size=(160, 120)).source()
    with pytest.raises(SourceError, match="shake it"):
        measure_mounting(source.events, source.calibration, 8)


def test_a_real_recordings_axes_are_found(shared):
    source = sightmark.open_source(shared / "traces/euroc-mh01")
    found = measure_mounting(source.events, source.calibration, 8)
    assert degrees_apart(found.cam_from_imu, source.calibration.cam_from_imu) < 1.5
    assert abs(found.offset_ns) < 3 * MILLISECOND


def test_an_object_is_held_through_a_fisheye(posters, endpoint):
    script = Script(distance_m=((0, 0.4),), pan_degrees=((0.2, 0), (1, 25)))
    sequence = film(
        {"Astronaut": posters["Astronaut"]}, script, seconds=1, size=(800, 600), focal_gain=0.3
    )
    places = cv2.perspectiveTransform(all_rays(FISHEYE), sequence.intrinsics.matrix())
    calibration = sightmark.Calibration(FISHEYE)
    with sightmark.Session(endpoint, calibration=calibration, reply_delay_ms=100) as session:
        for frame in (event for event in sequence.source().events if isinstance(event, Frame)):
            result = session.track(
                cv2.remap(frame.pixels, places, None, cv2.INTER_LINEAR), frame.t_ns
            )
    truth = geometry.project(
        np.linalg.inv(sequence.intrinsics.matrix()), sequence.truth(29)[0].corners
    )
    seen = cv2.fisheye.distortPoints(truth[None], FISHEYE.matrix(), np.array(FISHEYE.distortion))[0]
    assert corner_distance(np.array(result.objects[0].corners), seen) < 0.7


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_opencvs_own_files(tmp_path, suffix):
    storage = cv2.FileStorage(str(tmp_path / f"c.{suffix}"), cv2.FILE_STORAGE_WRITE)
    fields = {
        "image_width": 480,
        "image_height": 360,
        "fisheye_model": 1,
        "camera_matrix": FISHEYE.matrix(),
    }
    for name, value in {
        **fields,
        "distortion_coefficients": np.array([FISHEYE.distortion]),
    }.items():
        storage.write(name, value)
    storage.release()
    found = sightmark.read_calibration(tmp_path / f"c.{suffix}")
    assert (found.intrinsics, found.size) == (FISHEYE, SIZE)


def test_kalibrs_transform_and_time_shift_point_the_right_way(tmp_path):
    rows = "[[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]"
    for key, expected in (("T_cam_imu", [0, 1, 0]), ("T_imu_cam", [0, -1, 0])):
        (tmp_path / "c.yaml").write_text(f"cam0:\n  {key}: {rows}\n  timeshift_cam_imu: 1e-2")
        found = sightmark.read_calibration(tmp_path / "c.yaml")
        assert ((found.cam_from_imu @ [1, 0, 0]).tolist(), found.imu_offset_ns) == (expected, 10**7)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cam0: {camera_model: omni, intrinsics: [1, 2, 3, 4, 5]}", "omni is not supported"),
        ("cam0: {intrinsics: [9, 9, 3, 4], distortion_model: fov}", "fov is not supported"),
        ("camera_matrix: {data: [0, 0, 0, 0, 0, 0, 0, 0, 0]}", "positive focal"),
        ("a: &a [1]\nb: [*a, *a]", "aliases"),
        ("name: mine", "no camera_matrix"),
        ("<opencv_storage", "not YAML"),
    ],
)
def test_an_unusable_file_says_why(tmp_path, text, cause):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(SettingsError, match=cause):
        sightmark.read_calibration(tmp_path / "c.yaml")


@pytest.mark.parametrize(
    ("folder", "focal_length", "coefficients", "is_fisheye", "size"),
    [
        ("kalibr-euroc", 458.654, 4, False, (752, 480)),
        ("kalibr-mono", 461.487, 4, True, (752, 480)),
        ("opencv-webcam", 1056.864, 5, False, (1280, 720)),
        ("ros-vga", 845.273, 5, False, (640, 480)),
    ],
)
def test_real_files(shared, folder, focal_length, coefficients, is_fisheye, size):
    found = sightmark.read_calibration(next((shared / "traces/calibration" / folder).iterdir()))
    lens = found.intrinsics
    assert (round(lens.fx, 3), len(lens.distortion), lens.is_fisheye, found.size) == (
        focal_length,
        coefficients,
        is_fisheye,
        size,
    )
    if folder == "kalibr-euroc":
        own = sightmark.open_source(shared / "traces/euroc-mh01").calibration
        np.testing.assert_allclose(found.cam_from_imu, own.cam_from_imu)
