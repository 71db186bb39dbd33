import itertools
import re
import shutil
import zipfile

import numpy as np
import pytest

import sightmark
from helpers import cli, film
from sightmark.simulator.export import export
from sightmark.simulator.script import Script
from sightmark_edge.display.video_writer import VideoWriter
from sightmark_edge.events import Frame, ImuSample, Located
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


def test_a_fisheye_in_a_euroc_folder_is_kept(exported, tmp_path):
    copy = shutil.copytree(exported[1], tmp_path / "copy")
    about = copy / "mav0/cam0/sensor.yaml"
    about.write_text("%YAML:1.0\n" + about.read_text().replace("radial-tangential", "equidistant"))
    assert sightmark.open_source(copy).calibration.intrinsics.is_fisheye


ROWS = [(n / 100, 0.5 + n % 3, -0.25, 0.125 * (n % 2), 0.0, 1.5, 9.75) for n in range(1, 30)]
PLAIN = "time,gx,gy,gz,ax,ay,az\n" + "".join(",".join(map(str, row)) + "\n" for row in ROWS)


def table(header, row):
    return "\n".join([header, *(",".join(map(str, row(*values))) for values in ROWS)]) + "\n"


def assert_is_rows(samples, start_ns=0):
    assert [s.t_ns - start_ns for s in samples] == pytest.approx(
        [r[0] * 1e9 for r in ROWS], abs=300
    )
    np.testing.assert_allclose(
        [s.gyro + s.acceleration for s in samples], np.array(ROWS)[:, 1:], atol=1e-9
    )


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.upper().replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace(",", " ").replace(".", ","),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", ", "),
        '"' + PLAIN.replace(",", '","').replace(".", ",").replace("\n", '"\n"')[:-1],
        "2027 flight,,,\n\n" + PLAIN.replace("\n", "\n,,,\n") + "Total,3\n",
        PLAIN + "0.3,1",
        PLAIN.partition("\n")[2],
        table("", lambda t, *v: (*v[3:], *v[:3], round(t * 1e6))),
        table(
            "AccZ,AccY,AccX,GyroZ,GyroY,GyroX,Timestamp [ms]", lambda t, *v: (*v[::-1], t * 1000)
        ),
        table(
            "t,Gyro X (°/s),Gyro Y (°/s),Gyro Z (°/s),Acc X (g),Acc Y (g),Acc Z (g)",
            lambda t, *v: (t, *np.degrees(v[:3]), *np.divide(v[3:], 9.80665)),
        ),
        table(
            "%time,orientation.x,angular_velocity.x,angular_velocity.y,angular_velocity.z,"
            "linear_acceleration.x,linear_acceleration.y,linear_acceleration.z",
            lambda t, *v: (round(t * 1e9), 0, *v),
        ),
        table("time,gx,gy,gz,ax,ay,az", lambda t, *v: (f"1970-01-01T00:00:{t:05.2f}Z", *v)),
        table(
            "GYROFLOW IMU LOG\nversion,1.3\norientation,YxZ\ntscale,0.01\ngscale,0.5\nascale,2\n"
            "t,gx,gy,gz,ax,ay,az",
            lambda t, x, y, z, a, b, c: (
                round(100 * t),
                -2 * y,
                2 * x,
                2 * z,
                *np.divide((-b, a, c), 2 * 9.80665),
            ),
        ),
    ],
    ids=itertools.count(),
)
def test_a_gyro_log_however_it_is_saved(tmp_path, text):
    (tmp_path / "log.csv").write_text(text, newline="")
    assert_is_rows(samples_of(tmp_path / "log.csv"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLAIN.replace("-0.25", "oops", 1), "line 2"),
        (PLAIN.replace("gy,", "other,"), "no column for y"),
        (PLAIN.replace("time", "n"), "headed as the time"),
        (table("t,gx,gy,gz", lambda t, *v: ("1.4E+18", *v[:3])), "times repeat"),
        (table("", lambda t, *v: (t, *v[:4])), "columns are unclear"),
        (PLAIN.encode("utf-16").decode("latin-1"), "UTF-8"),
        ("", "it is empty"),
    ],
    ids=itertools.count(),
)
def test_an_unclear_log_says_why(tmp_path, text, cause):
    (tmp_path / "log.csv").write_text(text, "latin-1")
    with pytest.raises(SourceError, match=cause):
        sightmark.open_source(tmp_path / "log.csv")


@pytest.fixture(scope="module")
def shaken(posters, tmp_path_factory):
    """A video, and samples whose first is 0.1 s before it."""
    sequence = film(posters, Script(tremor=4), seconds=2.5, size=(240, 180), cam_from_imu=TURN)
    writer = VideoWriter(path := tmp_path_factory.mktemp("shaken") / "video.avi", 30)
    for number in range(sequence.frame_count):
        writer.write(sequence.frame(number).pixels)
    writer.close()
    return path, list(sequence.imu_samples())


@pytest.mark.parametrize("factor", [1, 180 / np.pi, -1], ids=["rad/s", "deg/s", "left-handed"])
def test_a_video_finds_its_place_in_a_longer_log(shaken, tmp_path, factor):
    video, samples = shaken
    before = np.random.default_rng(0).normal(0, 0.1, (4000, 3)).tolist()
    rates = np.array(before + [sample.gyro for sample in samples]) * factor
    rows = np.column_stack([rates, 77_000 + np.arange(len(rates)) / 200])
    np.savetxt(tmp_path / "video.csv", rows, delimiter=",")
    source = sightmark.open_source(shutil.copy(video, tmp_path))
    found = {s.t_ns: s.gyro for s in source.events if isinstance(s, ImuSample)}
    t_ns = next(t for t, gyro in found.items() if gyro == pytest.approx(samples[20].gyro))
    assert abs(t_ns) < 5e6 and source.lacks == ("accelerometer",)


def test_a_sensor_logger_zip_from_an_iphone_with_its_video(shaken, tmp_path):
    def rows(values):
        return table(
            "time,seconds_elapsed,z,y,x", lambda t, *v: (10**18 + round(t * 1e9), t, *values(v))
        )

    with zipfile.ZipFile(tmp_path / "export.zip", "w") as export_:
        export_.writestr("walk/Gyroscope.csv", rows(lambda v: v[2::-1]))
        export_.writestr("walk/Accelerometer.csv", rows(lambda v: (0, -1.5, 0)))
        export_.writestr("walk/Gravity.csv", rows(lambda v: (-9.75, 0, 0)))
        export_.writestr("walk/Annotation.csv", "")
        export_.writestr("walk/Metadata.csv", "version,platform,standardisation\n3,ios,false\n")
        export_.writestr(
            "walk/Location.csv",
            f"time,longitude,latitude,horizontalAccuracy\n{10**18},8,47,5\n{10**18 + 1},0,0,-1\n",
        )
        export_.write(shaken[0], f"walk/Camera/{10**12}.avi")
    events = list(sightmark.open_source(tmp_path / "export.zip").events)
    assert_is_rows([event for event in events if isinstance(event, ImuSample)])
    assert [event.position.latitude for event in events if isinstance(event, Located)] == [47]
    assert sum(isinstance(event, Frame) for event in events) == 75


def test_a_phyphox_export_with_decimal_commas(tmp_path):
    for name, unit, part in (
        ("Gyroscope", "rad/s", slice(3)),
        ("Accelerometer", "m/s^2", slice(3, 6)),
    ):
        header = '"Time (s)",' + ",".join(f'"{axis} ({unit})"' for axis in "XYZ")
        text = table(header, lambda t, *v, part=part: (f"{t:E}", *v[part]))
        (tmp_path / f"{name}.csv").write_text(text.replace(",", ";").replace(".", ","))
    assert_is_rows(samples_of(tmp_path))
    done = cli("track", tmp_path, "--server", "nowhere")
    assert done.returncode == 1 and "has no camera" in done.stderr


@pytest.mark.parametrize("kind", ["ros1", "sqlite3", "mcap"])
def test_a_bag_gives_frames_samples_and_its_lens(tmp_path, kind):
    typesys, ros1, ros2 = (
        pytest.importorskip(f"rosbags.{n}") for n in ("typesys", "rosbag1", "rosbag2")
    )
    store = typesys.get_typestore(
        typesys.Stores.ROS1_NOETIC if kind == "ros1" else typesys.Stores.ROS2_JAZZY
    )
    path = tmp_path / ("run.bag" if kind == "ros1" else "run")

    def make(name, *values):
        return store.types[name.replace("/", "/msg/")](*values)

    def message(name, t_ns, *values):
        stamp = make("builtin_interfaces/Time", 0, t_ns)
        return make(
            f"sensor_msgs/{name}",
            make("std_msgs/Header", *[0] * (kind == "ros1"), stamp, ""),
            *values,
        )

    padded = np.tile(np.uint8([255, 0, 0] * 4 + [9, 9]), 3)
    region = make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    matrix = np.array([5.0, 0, 2, 0, 6, 1, 0, 0, 1])
    lens = (
        3,
        4,
        "equidistant",
        np.array([0.1, 0, 0, 0]),
        matrix,
        np.zeros(9),
        np.zeros(12),
        0,
        0,
        region,
    )
    messages = [
        ("/a/depth", message("Image", 5, 3, 4, "32FC1", 0, 16, np.zeros(48, np.uint8))),
        ("/front/camera_info", message("CameraInfo", 5, *lens)),
        ("/front/image_raw", message("Image", 5, 3, 4, "rgb8", 0, 14, padded)),
    ]
    for t, *v in ROWS:
        vectors = (
            part
            for n in (0, 3)
            for part in (make("geometry_msgs/Vector3", *v[n : n + 3]), np.zeros(9))
        )
        messages.append(
            (
                "/imu",
                message(
                    "Imu",
                    round(t * 1e9),
                    make("geometry_msgs/Quaternion", 0, 0, 0, 1),
                    np.zeros(9),
                    *vectors,
                ),
            )
        )
    options = (
        {} if kind == "ros1" else {"version": 9, "storage_plugin": ros2.StoragePlugin[kind.upper()]}
    )
    with (ros1 if kind == "ros1" else ros2).Writer(path, **options) as bag:
        links = {topic: each.__msgtype__ for topic, each in messages}
        links = {
            topic: bag.add_connection(topic, name, typestore=store) for topic, name in links.items()
        }
        pack = store.serialize_ros1 if kind == "ros1" else store.serialize_cdr
        for number, (topic, each) in enumerate(messages):
            bag.write(links[topic], 10**18 + number, pack(each, each.__msgtype__))
    source = sightmark.open_source(next(path.glob("*.mcap")) if kind == "mcap" else path)
    frame, *samples = source.events
    assert (frame.t_ns, frame.pixels.tolist()) == (5, [[[0, 0, 255]] * 4] * 3)
    assert source.calibration.intrinsics == sightmark.Intrinsics(5, 6, 2, 1, (0.1, 0, 0, 0), True)
    assert_is_rows(samples)
    with pytest.raises(SourceError, match="32FC1"):
        list(sightmark.open_source(path, topics=["/a/depth"]).events)


def test_an_imported_recording_is_the_same_recording(exported, tmp_path):
    assert cli("import", exported[1], tmp_path / "t.mcap").returncode == 0
    original, imported = map(sightmark.open_source, (exported[1], tmp_path / "t.mcap"))
    assert imported.calibration.as_json() == original.calibration.as_json()
    frames = 0
    for ours, theirs in zip(imported.events, original.events, strict=True):
        frames += isinstance(ours, Frame)
        assert (
            np.array_equal(ours.pixels, theirs.pixels)
            if isinstance(ours, Frame)
            else ours == theirs
        )
    assert frames == 6
    assert "exists" in cli("import", exported[1], tmp_path / "t.mcap").stderr


@pytest.mark.parametrize(
    ("name", "lacks", "samples"),
    [
        ("euroc-mh01", "", 1600),
        ("phone-gyro", "accelerometer", 1700),
        ("postcard", "gyroscope accelerometer", 0),
        ("phone-exports/phyphox", "camera", 400),
        ("phone-exports/phyphox-single", "camera gyroscope accelerometer", 0),
        ("phone-exports/sensor-logger", "camera", 400),
        ("phone-exports/sensor-logger-zip", "camera gyroscope", 0),
        ("ros-bag/phidgets_imu_upside_down.bag", "camera", 1000),
        ("ros-bag/sparkfun_razor.bag", "camera", 1000),
        ("witmotion/example_data.TXT", "camera", 2017),
        ("nmea/garmin48.log", "camera gyroscope accelerometer", 0),
    ],
)
def test_real_recordings_load_or_say_what_they_lack(shared, name, lacks, samples):
    if name.endswith(".bag"):
        pytest.importorskip("rosbags")
    source = sightmark.open_source(shared / "traces" / name)
    found = [event for event in source.events if isinstance(event, ImuSample)]
    assert " ".join(source.lacks) == lacks and len(found) >= samples
    if forces := [np.linalg.norm(s.acceleration) for s in found if s.acceleration]:
        assert np.median(forces) == pytest.approx(9.8, abs=0.8)
    if name == "phone-gyro":  # line 99 of its stamps, plus 10 to 12 ms
        assert float(re.search(r"([\d.]+) s into", source.notes[-1])[1]) == pytest.approx(
            3.275, abs=0.006
        )
