import contextlib
import os
import re
import socket
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

import devices
import sightmark
from helpers import COMMAND, cli, unused_endpoint
from sightmark_edge.events import ImuSample
from sightmark_edge.profile import read_profile
from sightmark_protocol.errors import SettingsError

PROFILES = sorted((Path(__file__).parents[1] / "firmware-config/profiles").glob("*.toml"))
CAMERA = '[camera]\ndriver = "v4l2"\n'


def profile(tmp_path, text):
    (tmp_path / "p.toml").write_text(text)
    return read_profile(tmp_path / "p.toml")


@pytest.mark.parametrize("path", PROFILES, ids=lambda path: path.stem)
def test_a_shipped_profile_reads_also_with_its_suggestions_switched_on(path, tmp_path):
    assert read_profile(path).camera.role == "camera"
    lines = path.read_text().splitlines()
    switched = [line[2:] if re.match(r"# (\[\w+\]|\w+ = )", line) else line for line in lines]
    assert profile(tmp_path, "\n".join(switched)) != read_profile(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('sever = "x"', "sever is no setting; did you mean server?"),
        ('[camra]\ndriver = "v4l2"', "camra is no setting; did you mean camera?"),
        (CAMERA + "fsp = 30", "camera.fsp is no setting; did you mean fps?"),
        (CAMERA + 'fps = "30"', "camera.fps must be a number, not '30'"),
        (CAMERA + 'size = "640x480"', "camera.size must be a list of 2"),
        (CAMERA + 'server = "x"', "camera.server belongs at the top"),
        (
            '[camera]\ndriver = "picamera"',
            "camera.driver cannot be 'picamera'; did you mean picamera2?",
        ),
        ('[camera]\ndrivr = "v4l2"', "camera.drivr is no setting; did you mean driver?"),
        ("[camera]\ndriver = v4l2", "line 2.*text needs quotes"),
        ('[imu]\ndriver = "witmotion"', "imu.port is missing"),
        ('[imu]\ndriver = "text"\nport = "x"\nbaudrate = 1', "did you mean baud?"),
        ('[imu]\ndriver = "iio"\naxes = "x y -z"', "imu.axes are mirrored"),
        ('[imu]\ndriver = "witmotion"\nport = "x"\nrate_hz = 100', "imu.rate_hz is more than"),
        ('[imu]\ndriver = "json:JSONDecoder"', "not a driver"),
        ("[display]\nrotation = 45", "display.rotation cannot be 45"),
        ('[display]\nmirror = "yes"', "display.mirror must be true or false"),
        ("[recording]\nring_minutes = 2", "recording.path is missing"),
        ("a = " + "[" * 9999, "not valid TOML"),
    ],
)
def test_a_mistake_names_the_key_and_the_fix(tmp_path, text, message):
    with pytest.raises(SettingsError, match=message):
        profile(tmp_path, text)


def test_a_profile_as_people_type_it(tmp_path):
    text = '\ufeffServer = "museum"\r\n'
    text += '[Camera]\r\nDriver = "V4L2"\r\ndevice = 1\r\nreadout-ms = 20\r\n'
    read = profile(tmp_path, text + '[imu]\ndriver = "iio"\naxes = "-Y, X, +Z"\noffset_ms = 1.5')
    known = read.calibrated()
    assert (read.server, read.camera.device) == ((str(tmp_path / "museum"),), "1")
    assert (known.readout_ns, known.imu_offset_ns) == (20_000_000, 1_500_000)
    np.testing.assert_array_equal(known.cam_from_imu @ [1, 2, 3], [-2, 1, 3])


def test_the_manuals_driver_runs_from_a_profile(tmp_path, monkeypatch, root):
    manual = (Path(__file__).parents[1] / "docs/devices.md").read_text()
    (tmp_path / "my_sensors.py").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    monkeypatch.syspath_prepend(tmp_path)
    port = int(unused_endpoint().rpartition(":")[2])
    camera = f'[camera]\ndriver = "v4l2"\ndevice = "{root}/dev/video0"\n'
    (tmp_path / "p.toml").write_text(f'{camera}[imu]\ndriver = "my_sensors:UdpGyro"\nport = {port}')
    events = sightmark.open_source(tmp_path / "p.toml").events
    with contextlib.closing(events), socket.socket(type=socket.SOCK_DGRAM) as gyro:

        def send(number):
            gyro.sendto(struct.pack("<I3f", number * 10_000, 1, 2, 3), ("127.0.0.1", port))

        with devices.repeating(send, 100):
            assert next(e for e in events if isinstance(e, ImuSample)).gyro == (1, 2, 3)


@pytest.mark.parametrize("command", ["track", "serve"])
def test_systemd_is_pinged_even_with_no_camera_or_client(command, tmp_path, endpoint, request):
    (tmp_path / "p.toml").write_text(f'server = "{endpoint}"\n{CAMERA}device = "{tmp_path}/video0"')
    arguments = [tmp_path / "p.toml"]
    if command == "serve":
        arguments = [
            request.getfixturevalue("catalogue"),
            "--bind",
            unused_endpoint(),
            "--workers",
            "1",
        ]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0sightmark-test-{os.getpid()}")
        systemd.settimeout(60)
        environment = {**os.environ, "NOTIFY_SOCKET": f"@sightmark-test-{os.getpid()}"}
        with subprocess.Popen([*COMMAND, command, *arguments], env=environment) as process:
            try:
                assert [systemd.recv(99) for _ in range(2)] == [b"READY=1\nWATCHDOG=1"] * 2
            finally:
                process.terminate()
    assert process.returncode == 0


def test_track_needs_a_server_from_somewhere(tmp_path):
    (tmp_path / "p.toml").write_text(f'{CAMERA}device = "{tmp_path}/video0"')
    done = cli("track", tmp_path / "p.toml")
    assert done.returncode == 2 and "--server is needed" in done.stderr
