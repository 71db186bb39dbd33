import contextlib
import json
import math
import os
import random
import shutil
import struct
import subprocess
import threading
import time
import urllib.parse
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.sync.server import serve

import devices
from devices import first, problem_of, reading, serial_device, serial_port
from helpers import until
from sightmark_edge.events import MILLISECOND, SECOND, Located
from sightmark_edge.fusion import quaternions
from sightmark_edge.sensors.bno08x import RvcParser
from sightmark_edge.sensors.clock import Clock
from sightmark_edge.sensors.gps import NmeaParser
from sightmark_edge.sensors.termux import split_objects
from sightmark_edge.sensors.text_imu import TextImu, TextParser
from sightmark_edge.sensors.witmotion import WitMotionParser

SKETCH = Path(__file__).parents[1] / "firmware-config/imu-sketch/imu-sketch.ino"
quick = settings(max_examples=60, derandomize=True, deadline=None)


def through_a_port(tmp_path, data, role, count, **section):
    """What a driver makes of bytes that are sent once it listens."""
    with (
        serial_port(tmp_path / "tty") as device,
        reading(role, port=str(tmp_path / "tty"), **section) as (readings, runner),
    ):
        runner.has_tried.wait(30)
        with open(device, "wb", closefd=False) as line:
            line.write(data)
        until(lambda: len(readings) >= count)
    return readings


def test_witmotion_reads_the_makers_example(tmp_path):
    data = bytes.fromhex("55 51 00 00 00 00 00 08 C4 09 7B") + devices.witmotion((1, -2, 3))[11:]
    (sample,) = through_a_port(tmp_path, data, "imu", 1, driver="witmotion")
    assert sample.acceleration == pytest.approx((0, 0, 9.80665))
    assert sample.gyro == pytest.approx((1, -2, 3), abs=1e-3)
    assert 0 < time.monotonic_ns() - sample.t_ns < 20 * SECOND


def test_witmotion_is_told_its_rate(tmp_path):
    with serial_device(tmp_path / "tty", lambda _: devices.witmotion()) as device:
        first(1, "imu", driver="witmotion", port=str(tmp_path / "tty"), baud=115200, rate_hz=100)
        assert os.read(device, 99).hex(" ") == "ff aa 69 88 b5 ff aa 03 09 00"


def test_a_real_witmotion_capture(shared, tmp_path):
    data = (shared / "traces/witmotion/example_data.TXT").read_bytes()
    samples = through_a_port(tmp_path, data[5:], "imu", 2017, driver="witmotion")
    assert len(samples) == 2017
    assert np.median([math.hypot(*s.acceleration) for s in samples[1:]]) == pytest.approx(
        10, abs=0.5
    )
    assert (np.diff([sample.t_ns for sample in samples]) > 0).all()


def test_bno08x_reads_the_datasheets_example(tmp_path):
    data = bytes.fromhex("AA AA DE 01 00 92 FF 25 08 8D FE EC FF D1 03 00 00 00 E7")
    (sample,) = through_a_port(tmp_path, data, "imu", 1, driver="bno08x-rvc")
    turn = np.degrees(quaternions.to_turn(sample.world_from_imu_wxyz))
    assert turn == pytest.approx((20.85, -1.10, 0.01), abs=0.25)


def test_bno08x_turns_by_yaw_first_and_counts_lost_packets():
    parser = RvcParser()
    packets = [(254, 0), (255, 10), (258, 45)]  # the last is late, and two before it are lost
    samples = [
        next(parser.feed(devices.rvc(count, 90, 0, 90), lambda _, ms=ms: ms * MILLISECOND))
        for count, ms in packets
    ]
    assert [sample.t_ns // MILLISECOND for sample in samples] == [0, 10, 40]
    axes = quaternions.to_matrix(samples[0].world_from_imu_wxyz)
    np.testing.assert_allclose(axes, [[0, 0, 1], [1, 0, 0], [0, 1, 0]], atol=1e-9)


@pytest.mark.parametrize(
    "line", [b"5,90,0,-180,0,0,1\n", b"90\t0\t-180\t0\t0\t1\r\n", b"5; 90; 0; -180; 0; 0; 1;\r"]
)
def test_text_lines_in_other_units(tmp_path, line):
    units = {"gyro_unit": "deg/s", "acceleration_unit": "g"}
    data = b"MPU ready\n" + line[8:] + line * 3
    for sample in through_a_port(tmp_path, data, "imu", 2, driver="text", **units):
        assert sample.gyro == pytest.approx((math.pi / 2, 0, -math.pi))
        assert sample.acceleration == pytest.approx((0, 0, 9.80665))


@pytest.mark.skipif(not shutil.which("g++"), reason="no compiler")
def test_the_sketch_speaks_to_the_text_driver(tmp_path):
    board = Path(__file__).with_name("fixtures") / "arduino"
    subprocess.run(
        ["g++", "-Wall", "-Werror", "-I", board, "-xc++", SKETCH, "-o", tmp_path / "sketch"],
        check=True,
    )
    samples = through_a_port(
        tmp_path, subprocess.check_output(tmp_path / "sketch"), "imu", 40, driver="text"
    )
    assert samples[0].gyro == pytest.approx(np.radians([500, -250, 0]), abs=1e-3)
    assert samples[0].acceleration == pytest.approx((0, -9.807, 19.613), abs=1e-3)


def yaw_of(sample):
    return round(math.degrees(quaternions.to_turn(sample.world_from_imu_wxyz)[2]))


PARSERS = {
    "witmotion": (
        WitMotionParser,
        lambda n: devices.witmotion((n, 0.09, 0)),
        lambda s: round(s.gyro[0]),
    ),
    "rvc": (RvcParser, lambda n: devices.rvc(n, n), yaw_of),
    "text": (
        lambda: TextParser(TextImu("")),
        lambda n: b"\n" + devices.checksummed(f"{n},0,0"),
        lambda s: s.gyro[0],
    ),
    "nmea": (NmeaParser, lambda n: b"$" + checksummed_fix(n), lambda fix: fix.position.latitude),
}


def checksummed_fix(degrees):
    return devices.checksummed(f"GPRMC,120000,A,{degrees:02}00.000,N,00100.000,E,0,0,010127,,")


@pytest.mark.parametrize("name", PARSERS)
@quick
@given(
    st.lists(st.tuples(st.binary(max_size=9), st.integers(0, 8)), min_size=1, max_size=12),
    st.integers(1, 40),
)
def test_parsers_find_their_way_back_after_noise_and_torn_packets(name, gaps, chunk):
    make, packet, number_of = PARSERS[name]
    data = b"".join(noise + packet(30)[:torn] + packet(n) for n, (noise, torn) in enumerate(gaps))
    parser = make()
    found = [
        r for at in range(0, len(data), chunk) for r in parser.feed(data[at : at + chunk], int)
    ]
    assert list(map(number_of, found)) == list(range(len(gaps)))


@pytest.mark.parametrize("name", PARSERS)
def test_parsers_make_nothing_of_noise_and_keep_little_of_it(name):
    parser, noise = PARSERS[name][0](), random.Random(1).randbytes(20_000)
    assert not [*parser.feed(noise, int), *parser.feed(b"7" * 10**6, int)]
    assert all(len(getattr(part, "_rest", "")) < 1000 for part in vars(parser).values())


def test_nmea_gives_no_position_without_a_fix_or_a_sound_checksum(tmp_path):
    data = devices.gga(0) + devices.gga().replace(b"3352", b"3353") + devices.gga()
    none, fix = through_a_port(tmp_path, data, "position", 2, driver="nmea")
    assert none == Located(None)
    assert vars(fix.position) == pytest.approx(
        {"latitude": -33.8688, "longitude": -70.5, "accuracy_m": 6}
    )


def fixes_in(places):
    """Each distinct one, in order."""
    return list(dict.fromkeys((round(lat, 7), round(lon, 7)) for lat, lon in places))


@pytest.mark.parametrize(
    "name", ["bu353s4", "garmin48", "haicom-305N", "mt3339", "neo-m8n", "ublox-zed-f9p-nmea"]
)
def test_real_receivers_give_the_positions_that_gpsd_finds(shared, tmp_path, name):
    log = shared / f"traces/nmea/{name}.log"
    checked = log.with_suffix(".log.chk").read_bytes()
    reports = [
        json.loads(line) for line in checked.splitlines() if line.startswith(b'{"class":"TPV')
    ]
    reports = [r for r in reports if r["mode"] < 2 or "lat" in r]
    expected = fixes_in((r["lat"], r["lon"]) for r in reports if r["mode"] >= 2 and "lat" in r)
    count = len(list(NmeaParser().feed(log.read_bytes(), int)))
    fixes = through_a_port(tmp_path, log.read_bytes(), "position", count, driver="nmea")
    with devices.tcp_server(
        lambda link: (link.rfile.readline(), link.wfile.write(checked), link.rfile.read())
    ) as port:
        relayed = first(len(reports), "position", driver="gpsd", port=port)
    for found in (fixes, relayed):
        places = [(f.position.latitude, f.position.longitude) for f in found if f.position]
        assert len(fixes_in(places)) <= len(expected) + 1  # gpsd waits for the end of a cycle
        np.testing.assert_allclose(fixes_in(places)[: len(expected)], expected, atol=2e-7, rtol=0)


def test_gpsd_is_asked_to_watch():
    def gpsd(link):
        link.wfile.write(b'{"class":"VERSION"}\n')
        if link.rfile.readline() == b'?WATCH={"enable":true,"json":true};\n':
            link.wfile.write(b'{"class":"TPV","mode":1}\n[]\n{"class":"TPV","mode":3,"lat":1.5,')
            time.sleep(0.3)
            link.wfile.write(b'"lon":-2.5,"eph":9}\n')
            link.rfile.read()

    with devices.tcp_server(gpsd) as port:
        none, fix = first(2, "position", driver="gpsd", port=port)
    assert (none.position, *vars(fix.position).values()) == (None, 1.5, -2.5, 9)


def test_an_unplugged_port_is_reported_and_reopened(tmp_path):
    with reading("imu", driver="witmotion", port=str(tmp_path / "tty")) as (samples, runner):
        assert "no such file" in until(lambda: runner.problem)
        for rate in (1, 2):
            with serial_device(
                tmp_path / "tty", lambda _, rate=rate: devices.witmotion((rate, 0, 0))
            ):
                until(lambda rate=rate: samples and round(samples[-1].gyro[0]) == rate)
                until(lambda: runner.problem is None)
                assert "another program" in problem_of(
                    "imu", driver="text", port=str(tmp_path / "tty")
                )
            until(lambda: runner.problem)


def test_iio_reads_scans_as_their_types_and_indexes_say(root):
    folder = devices.iio_device(root)
    os.mkfifo(root / "dev/iio:device1")
    stamps = []

    def scan(_):
        stamps.append(time.monotonic_ns() - 3 * MILLISECOND)
        forces = struct.pack("<3h", -100 << 4 | 7, 200 << 4, 1960 << 4)
        os.write(
            kernel, forces + struct.pack(">3h4x", 1000, -2000, -10) + struct.pack("<q", stamps[-1])
        )

    kernel = os.open(root / "dev/iio:device1", os.O_RDWR)
    with devices.repeating(scan, 100), reading("imu", driver="iio") as (samples, _):
        until(lambda: len(samples) > 20)
        names = (
            "buffer/enable",
            "sampling_frequency",
            "current_timestamp_clock",
            "scan_elements/in_temp_en",
        )
        assert [(folder / name).read_text().strip() for name in names] == [
            "1",
            "200",
            "monotonic",
            "0",
        ]
    os.close(kernel)
    assert samples[-1].gyro == pytest.approx((-2, -1, 0))
    assert samples[-1].acceleration == pytest.approx((1, 0.5, 9.8))
    assert samples[-1].t_ns in stamps
    assert (folder / "buffer/enable").read_text() == "0\n"


def test_iio_polls_a_device_whose_buffer_stays_empty(root):
    devices.iio_device(root)
    assert "only mpu6050" in problem_of("imu", driver="iio", device="bmi160")
    os.mkfifo(root / "dev/iio:device1")
    with os.fdopen(os.open(root / "dev/iio:device1", os.O_RDWR)):
        sample = first(5, "imu", driver="iio", device="mpu6050")[-1]
    assert (*sample.gyro, *sample.acceleration) == pytest.approx((0.002, -0.001, 0, 0, 0, 9.8))


def test_termux_skips_repeats_and_releases_the_sensors(tmp_path, monkeypatch):
    reports = [{}] + [
        {
            "LSM6DSO Accelerometer": {"values": [0, 0, 9.8]},
            "LSM6DSO Gyroscope": {"values": [x, 0, 0]},
        }
        for x in (1, 1, 2, 2, 3)
    ]
    (tmp_path / "out").write_text("\n".join(json.dumps(report, indent=2) for report in reports))
    script = f'[ "$1" = -c ] && exec touch {tmp_path}/released\ncat {tmp_path}/out; sleep 60'
    assert "pkg install termux-api" in problem_of("imu", driver="termux")
    devices.command(tmp_path, "termux-sensor", script)
    devices.command(
        tmp_path,
        "termux-location",
        """printf '{\\n "latitude": 1,\\n "longitude": 2\\n}'; sleep 60""",
    )
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    samples = first(3, "imu", driver="termux")
    assert [(s.gyro[0], s.acceleration[2]) for s in samples] == [(1, 9.8), (2, 9.8), (3, 9.8)]
    until((tmp_path / "released").exists)
    assert first(1, "position", driver="termux")[0].position.longitude == 2


@quick
@given(st.integers(1, 30), st.integers(1, 25))
def test_termux_objects_survive_any_split_and_a_torn_one(chunk, torn):
    texts = [json.dumps({"gyro": {"values": [n]}}, indent=2) for n in range(4)]
    text, found, rest = "\n".join([texts[0], texts[1][:torn], *texts[2:]]), [], ""
    for at in range(0, len(text), chunk):
        more, rest = split_objects(rest + text[at : at + chunk])
        found += more
    assert [each["gyro"]["values"] for each in found] == [[0], [2], [3]]


@contextlib.contextmanager
def phone_app(has_gyroscope=True):
    def talk(link):
        path = urllib.parse.urlsplit(link.request.path)
        if path.path == "/gps":
            link.send(json.dumps({"latitude": 3, "longitude": 4, "accuracy": 5}))
        elif not has_gyroscope:
            link.close(4001)
        else:
            kinds = json.loads(urllib.parse.parse_qs(path.query)["types"][0])
            for number in range(30):
                for kind in reversed(kinds):
                    values = [number, 0, 0] if "gyro" in kind else [0, 9.8, 0]
                    stamp = 10**15 + number * 5 * MILLISECOND
                    link.send(json.dumps({"type": kind, "values": values, "timestamp": stamp}))
                link.send("not JSON")
                time.sleep(0.005)
        list(link)

    with serve(talk, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


def test_sensorserver_samples_land_on_our_clock():
    with phone_app() as url:
        samples = first(30, "imu", driver="sensorserver", url=url)
        assert first(1, "position", driver="sensorserver", url=url)[0].position.accuracy_m == 5
    assert [(s.gyro[0], s.acceleration[1]) for s in samples] == [(n, 9.8) for n in range(30)]
    assert 0 < time.monotonic_ns() - samples[-1].t_ns < 20 * SECOND
    with phone_app(has_gyroscope=False) as url:
        assert "no gyroscope" in problem_of("imu", driver="sensorserver", url=url)


@pytest.mark.parametrize("tick_ns", [1000, None])
@pytest.mark.parametrize("trouble", ["jitter", "batches", "stall", "restart", "loss"])
@pytest.mark.parametrize("drift", [0.995, 1.005])
def test_a_clock_is_followed_through_trouble(tick_ns, trouble, drift):
    chance, clock, errors, stamps = np.random.default_rng(0), Clock(tick_ns), [], []
    arrival_ns = count = 0
    for number in range(3000):
        true_ns = 10**12 + round(number * 10 * MILLISECOND * drift)
        arrival_ns = max(arrival_ns, true_ns + round(chance.exponential(3 * MILLISECOND)))
        if trouble == "batches":
            arrival_ns = max(arrival_ns, -(-true_ns // (16 * MILLISECOND)) * 16 * MILLISECOND)
        elif trouble == "stall" and number == 1000:
            arrival_ns += SECOND
        elif trouble == "loss" and 1000 <= number < 1003:
            continue
        count = 0 if trouble == "restart" and number == 1000 else count + 1
        ticks = count if tick_ns is None else 10_000 * (count if trouble == "restart" else number)
        stamps.append(clock.stamp(ticks, arrival_ns))
        errors.append(abs(stamps[-1] - true_ns) / MILLISECOND)
    assert (np.diff(stamps) > 0).all()
    assert max(errors[500:1000] + errors[1200:]) < (4 if trouble == "batches" else 2)
