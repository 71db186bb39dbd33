import json

import devices
from devices import serial_device
from helpers import cli, unused_endpoint
from sightmark.simulator.webcam import Webcam


def doctor(*arguments):
    done = cli("doctor", *arguments, "--seconds", 1, "--json")
    findings = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == any(finding["status"] == "problem" for finding in findings), (
        done.stderr
    )
    return findings


def test_a_sound_device_passes_with_its_rates(jpegs, endpoint, tmp_path, root):
    with Webcam(jpegs) as camera, serial_device(tmp_path / "imu", lambda _: devices.witmotion()):
        (tmp_path / "p.toml").write_text(f"""
            server = "{endpoint}"
            camera = {{ driver = "mjpeg", url = "{camera.url}" }}
            imu = {{ driver = "witmotion", port = "{tmp_path}/imu", baud = 115200 }}
        """)
        findings = doctor(tmp_path / "p.toml")
    assert "problem" not in {finding["status"] for finding in findings}
    rates = {f["part"]: f["measured"]["rate_hz"] for f in findings if "rate_hz" in f["measured"]}
    assert 20 < rates["camera"] < 40 and 80 < rates["imu"] < 120
    assert "3 objects" in findings[-1]["text"]


def test_each_fault_comes_with_its_fix(jpegs, tmp_path, root):
    devices.write_tree(root, {"sys/class/thermal/thermal_zone0/temp": 82000})
    (tmp_path / "lens.yaml").write_text(
        "cam0: {intrinsics: [900, 900, 640, 360], resolution: [1280, 720]}"
    )
    with (
        Webcam(jpegs) as camera,
        serial_device(tmp_path / "imu", lambda n: b"%d,1.2,-0.8,0.4,0,0,1.01\n" % (50 * n), 20),
    ):
        (tmp_path / "p.toml").write_text(f"""
            calibration = "lens.yaml"
            camera = {{ driver = "mjpeg", url = "{camera.url}" }}
            imu = {{ driver = "text", port = "{tmp_path}/imu" }}
            position = {{ driver = "nmea", port = "{tmp_path}/gps" }}
            display = {{ output = "screen" }}
        """)
        findings = doctor(tmp_path / "p.toml", "--server", unused_endpoint())
    fixes = " | ".join(finding["fix"] for finding in findings if finding["status"] != "ok")
    for fix in (
        "heat sink", "calibrate camera", "100 Hz", "unit of its time", 'gyro_unit = "deg/s"',
        'acceleration_unit = "g"', "baud rate", "connect a screen",
    ):  # fmt: skip
        assert fix in fixes
    assert (findings[-1]["part"], findings[-1]["status"]) == ("server", "problem")


def test_it_finds_what_is_attached(root):
    devices.iio_device(root)
    for number, (name, index) in enumerate([("Webcam", 0), ("Webcam", 1), ("bcm2835-isp", 0)]):
        devices.write_tree(
            root / f"sys/class/video4linux/video{number}", {"name": name, "index": index}
        )
    with (
        serial_device(root / "dev/ttyUSB0", lambda _: devices.witmotion()),
        serial_device(root / "dev/ttyUSB1", devices.rvc),
        serial_device(root / "dev/ttyACM0", lambda _: devices.gga(), 2),
        serial_device(root / "dev/ttyACM1", lambda _: b"0,0,0,0,0,9.8\n"),
    ):
        findings = doctor()
    sections = [f["measured"]["section"] for f in findings if "section" in f["measured"]]
    assert [each["driver"] for each in sections] == [
        "v4l2",
        "iio",
        "nmea",
        "text",
        "witmotion",
        "bno08x-rvc",
    ]
    assert any("-33.86880" in finding["text"] for finding in findings)
    assert [f["part"] for f in findings if f["status"] == "problem"] == ["camera"]
