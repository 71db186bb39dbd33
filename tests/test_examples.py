import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import sightmark
from helpers import COMMAND, film, photograph, track_until
from sightmark.bench.serving import serving
from sightmark_edge.events import Frame
from sightmark_protocol.keys import Keyring

EXAMPLES = Path(__file__).parent.parent / "docs" / "examples"
# The fields of vision_msgs 4, which rosbags does not ship.
VISION_MSGS = {
    "Point2D": "float64 x\nfloat64 y",
    "Pose2D": "vision_msgs/Point2D position\nfloat64 theta",
    "BoundingBox2D": "vision_msgs/Pose2D center\nfloat64 size_x\nfloat64 size_y",
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis\n"
    "geometry_msgs/PoseWithCovariance pose",
    "Detection2D": "std_msgs/Header header\nObjectHypothesisWithPose[] results\n"
    "BoundingBox2D bbox\nstring id",
    "Detection2DArray": "std_msgs/Header header\nDetection2D[] detections",
}


def test_the_kiosk_tells_of_what_it_sees(empty, poster_files, clip):
    empty.add(
        poster_files["Cat"], title="Chelsea", description="A tabby.", link="https://example.org"
    )
    said = subprocess.check_output(
        [sys.executable, EXAMPLES / "kiosk.py", clip[1], empty], text=True
    )
    assert said.splitlines() == ["Chelsea", "A tabby.", "https://example.org"]


@pytest.mark.parametrize("shift", [-100, 100])
def test_the_robot_turns_towards_its_goal_and_stops_at_the_end(endpoint, shot, shift):
    frame = np.roll(shot[0], shift, axis=1)
    with sightmark.Session(endpoint, publish="tcp://127.0.0.1:*") as session:
        command = [sys.executable, EXAMPLES / "robot.py", session.events_endpoint, "Coffee"]
        track_until(session, frame, lambda result: result.objects)
        robot = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        os.set_blocking(robot.stdout.fileno(), False)
        lines = []
        track_until(session, frame, lambda _: lines.extend(robot.stdout) or lines)
    os.set_blocking(robot.stdout.fileno(), True)
    assert float(lines[0].split()[3]) * np.sign(shift) > 0.1
    assert robot.communicate(timeout=20)[0].splitlines()[-1] == "forward 0.00 turn +0.00"


@pytest.mark.skipif(
    not (
        shutil.which("cc")
        and Path("/usr/include/msgpack.h").exists()
        and Path("/usr/include/zmq.h").exists()
    ),
    reason="needs a C compiler, libzmq3-dev and libmsgpack-dev",
)
def test_a_client_in_c_with_keys(empty, poster_files, shot, tmp_path):
    build = ["cc", "-Wall", "-Werror", EXAMPLES / "client.c", "-o", tmp_path / "client"]
    subprocess.run([*build, "-lzmq", "-lmsgpackc"], check=True)
    empty.add(poster_files["Coffee"])
    cv2.imwrite(str(tmp_path / "photo.jpg"), shot[0])
    code = {"SIGHTMARK_CODE": Keyring(Path(empty)).add("c", "query").code}
    with serving(empty, "--always-keys", "--workers", "1") as served:
        line = subprocess.check_output(
            [tmp_path / "client", served.endpoint, tmp_path / "photo.jpg"], env=code
        )
    name, corners = map(json.loads, line.split(b"\t"))
    assert name == "Coffee"
    np.testing.assert_allclose(corners, shot[1], atol=1)


@pytest.fixture(scope="module")
def ros():
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, text in VISION_MSGS.items():
        store.register(get_types_from_msg(text, f"vision_msgs/msg/{name}"))

    def default(kind, details):
        if kind == Nodetype.NAME:
            return new(details)
        if kind == Nodetype.BASE:
            return "" if details[0] == "string" else 0
        return np.zeros(details[1]) if details[0][0] == Nodetype.BASE else []

    def new(name, **given):
        return store.types[name](
            **{f: default(*about) for f, about in store.fielddefs[name][1]} | given
        )

    def sent(message):
        return store.deserialize_cdr(
            store.serialize_cdr(message, message.__msgtype__), message.__msgtype__
        )

    return new, sent


def test_the_ros_nodes_conversions(ros, empty, posters, poster_files):
    node, (new, sent) = runpy.run_path(str(EXAMPLES / "ros2_node.py")), ros
    empty.add(poster_files["Coffee"], width_m=0.5)
    sequence = film({"Coffee": posters["Coffee"]}, seconds=0.5)
    source = sequence.source()
    lens = source.calibration.intrinsics
    k = np.array([lens.fx, 0, lens.cx, 0, lens.fy, lens.cy, 0, 0, 1])
    info = new("sensor_msgs/msg/CameraInfo", k=k, d=np.zeros(5), distortion_model="plumb_bob")
    with sightmark.Session(
        empty, calibration=node["calibration_from"](sent(info)), reply_delay_ms=0
    ) as session:
        for event in source.events:
            header = new("std_msgs/msg/Header", frame_id="camera_optical")
            header.stamp.sec, header.stamp.nanosec = divmod(event.t_ns, 10**9)
            if not isinstance(event, Frame):
                gyro = new("geometry_msgs/msg/Vector3", **dict(zip("xyz", event.gyro, strict=True)))
                imu = new("sensor_msgs/msg/Imu", header=header, angular_velocity=gyro)
                imu.linear_acceleration_covariance[0] = -1
                node["add_imu"](session, sent(imu))
                continue
            rows = np.pad(event.pixels[..., ::-1].reshape(480, -1), ((0, 0), (0, 8)))
            image = sent(
                new("sensor_msgs/msg/Image", header=header, height=480, width=640, encoding="rgb8",
                    step=rows.shape[1], data=rows.ravel())
            )  # fmt: skip
            result = session.track(node["frame_from"](image), node["nanoseconds"](image.header))
    detections, poses = map(sent, node["messages_from"](result, image.header, new))
    (detection,), (pose,) = detections.detections, poses.poses
    truth = sequence.truth(result.frame)[0].corners
    assert (result.imu.state, detection.results[0].hypothesis.class_id) == ("ok", "Coffee")
    assert (poses.header.frame_id, node["nanoseconds"](poses.header)) == (
        "camera_optical",
        result.t_ns,
    )
    np.testing.assert_allclose(
        [detection.bbox.size_x, detection.bbox.size_y], np.ptp(truth, axis=0), atol=1
    )
    assert pose.position.z == pytest.approx(0.5 * lens.fx / np.ptp(truth[:, 0]), rel=0.05)
    assert abs(pose.orientation.w) > 0.98


def test_watch_says_how_far_a_poster_is(empty, poster_files, posters):
    empty.add(poster_files["Astronaut"], width_m=0.3)
    frame, _ = photograph({"Astronaut": posters["Astronaut"]})
    with sightmark.Session(empty, publish="tcp://127.0.0.1:*") as session:
        command = [*COMMAND, "watch", session.events_endpoint]
        watching = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        watching.stdout.readline()  # the status that subscribing causes
        track_until(session, frame, lambda result: result.objects)
    try:
        lost = next(line for line in watching.stdout if line.startswith("lost"))
    finally:
        watching.terminate()
        watching.wait()
    assert re.search(r"#1 Astronaut, last seen at \d+, \d+, 0\.6\d m away", lost)
