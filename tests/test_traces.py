import contextlib
import dataclasses
import json
import math
import os
import shutil
import signal
import subprocess
import threading
import time
import zlib
from pathlib import Path

import msgpack
import numpy as np
import pytest
from mcap.reader import make_reader

import devices
import sightmark
from helpers import COMMAND, cli, until
from sightmark.simulator.webcam import Webcam
from sightmark_edge import saved_state
from sightmark_edge.events import SECOND, Checkpoint, Frame, ImuSample, Shed
from sightmark_edge.results import corner_distance
from sightmark_edge.traces import cutting, reader, recorder, stores, topics
from sightmark_protocol import pictures
from sightmark_protocol.errors import SightmarkError, SourceError

FIXTURES = Path(__file__).with_name("fixtures")


def replay(path, target=None, **options):
    source = sightmark.open_source(path)
    options = {"calibration": source.calibration, **source.settings, **options}
    with sightmark.Session(target, **options) as session:
        return [result for _, result in session.run(source.events)]


def essence(results):
    """All but the times, to the last bit."""
    return [
        (r.frame, r.t_ns, r.objects, r.imu, r.world_from_cam_wxyz, r.sent_bytes, r.selected)
        for r in results
    ]


def record(events, endpoint, recording):
    with sightmark.Session(endpoint, reply_delay_ms=100, record=recording) as session:
        results = [result for _, result in session.run(events)]
    return results, session.recording_problem


def assert_close(replayed, results, within_px):
    """In the frames before and after the turn, which blurs them."""
    for ours in replayed:
        theirs = results[ours.frame - results[0].frame]
        shown = [
            [(o.track, o.id) for o in r.objects if o.state == "visual"] for r in (ours, theirs)
        ]
        if not 27 <= ours.frame <= 64:
            assert shown[0] == shown[1]
            assert (
                not ours.objects
                or corner_distance(ours.objects[0].corners, theirs.objects[0].corners) < within_px
            )
    assert replayed[0].objects or not results[replayed[0].frame - results[0].frame].objects
    assert replayed[-1].objects


def test_a_replay_needs_no_server_and_repeats_the_run_to_the_last_bit(trace, walk):
    path, results = trace
    assert {o.state for r in results for o in r.objects} >= {"visual", "offscreen"}
    assert essence(replay(path)) == essence(results)
    stored = (e for e in sightmark.open_source(path).events if isinstance(e, Frame))
    for ours, given in zip(stored, (e for e in walk[1] if isinstance(e, Frame)), strict=True):
        assert np.array_equal(ours.pixels, pictures.grey_copy(given.pixels))


def test_a_replay_asks_another_catalogue_with_the_recorded_delays(
    trace, endpoint, empty, posters, poster_files
):
    path, results = trace
    assert essence(replay(path, endpoint, reply_delay_ms="recorded")) == essence(results)
    empty.add(poster_files["Astronaut"], object_id="renamed")
    again = replay(path, empty, reply_delay_ms="recorded")
    assert {o.id for r in again for o in r.objects} == {"renamed"}
    assert [bool(r.objects) for r in again[:7]] == [False] * 5 + [True] * 2


def test_shed_work_and_impossible_samples_are_replayed_too(walk, endpoint, tmp_path):
    odd = [Shed(2, "heat"), ImuSample(-5, (math.nan, 0, math.inf))]
    results, _ = record([*walk[1][:150], *odd, *walk[1][150:]], endpoint, tmp_path / "t.mcap")
    assert "disordered" in {result.imu.state for result in results}
    assert essence(replay(tmp_path / "t.mcap")) == essence(results)


def test_a_trace_holds_only_what_lichtblick_can_decode(trace, walk):
    def refuse(constant):
        raise AssertionError(constant)

    with trace[0].open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        header = {k: json.loads(v) for k, v in next(reader.iter_metadata()).metadata.items()}
        last = {
            channel.topic: (schema, channel, m) for schema, channel, m in reader.iter_messages()
        }
    assert header["format"] == 1 and header["versions"]["numpy"] == np.__version__
    schema, channel, image = last.pop("/camera/image")
    assert (schema.name, channel.message_encoding) == ("sensor_msgs/CompressedImage", "ros1")
    assert {(s.encoding, c.message_encoding) for s, c, _ in last.values()} == {
        ("jsonschema", "json")
    }
    messages = {
        topic: json.loads(m.data, parse_constant=refuse) for topic, (_, _, m) in last.items()
    }
    (outline,), (title,) = (messages["/camera/annotations"][kind] for kind in ("points", "texts"))
    drawn = [(point["x"] - 0.5, point["y"] - 0.5) for point in outline["points"]]
    assert corner_distance(drawn, walk[0].truth(89)[0].corners) < 1 and title["text"] == "Astronaut"
    assert messages["/location"]["latitude"] == 47.37
    typesys = pytest.importorskip("rosbags.typesys")
    store = typesys.get_typestore(typesys.Stores.EMPTY)
    store.register(
        typesys.get_types_from_msg(schema.data.decode(), "sensor_msgs/msg/CompressedImage")
    )
    decoded = store.deserialize_ros1(image.data, "sensor_msgs/msg/CompressedImage")
    assert decoded.format == "png" and decoded.data[1:4].tobytes() == b"PNG"
    assert {"sec": decoded.header.stamp.sec, "nsec": decoded.header.stamp.nanosec} == outline[
        "timestamp"
    ]


@pytest.mark.parametrize("from_s", [0.1, 0.7, 1.2, 1.6, 2.5])
def test_a_cut_replays_exactly_from_any_moment(trace, tmp_path, from_s):
    path, results = trace
    written = sightmark.cut_trace(path, tmp_path / "cut.mcap", from_s, 2.9)
    wanted = [r for r in results if from_s <= (r.t_ns - results[0].t_ns) / SECOND <= 2.9]
    assert written.frames == len(wanted)
    assert essence(replay(tmp_path / "cut.mcap")) == essence(wanted)
    sightmark.cut_trace(tmp_path / "cut.mcap", tmp_path / "again.mcap", 0.21)
    assert essence(replay(tmp_path / "again.mcap")) == essence(wanted[7:])


@pytest.mark.parametrize("within_s", [0.8, 0.01])
def test_a_late_cut_passes_over_the_start_unread(walk, endpoint, tmp_path, monkeypatch, within_s):
    monkeypatch.setattr(recorder, "_CHECKPOINT_EVERY_NS", SECOND // 2)
    monkeypatch.setattr(recorder, "_CHECKPOINT_SLACK_NS", 0)
    monkeypatch.setattr(cutting, "_CHECKPOINT_WITHIN_S", within_s)
    results, _ = record(walk[1], endpoint, tmp_path / "long.mcap")
    with contextlib.closing(reader.Trace(tmp_path / "long.mcap")) as opened:
        assert len(list(opened.records(2.0))) < 0.6 * len(list(opened.records()))
    written = sightmark.cut_trace(tmp_path / "long.mcap", tmp_path / "cut.mcap", 2.42)
    assert written.frames == len(results) - 73
    assert essence(replay(tmp_path / "cut.mcap")) == essence(results[73:])


def test_other_code_takes_a_cut_up_from_what_was_remembered(trace, tmp_path, monkeypatch):
    sightmark.cut_trace(trace[0], tmp_path / "cut.mcap", 2.2)
    monkeypatch.setattr(saved_state, "_code", lambda: b"a later version")
    monkeypatch.setattr(saved_state, "restore", None)
    replayed = replay(tmp_path / "cut.mcap")
    assert_close(replayed, trace[1], 0.5)
    assert replayed[0].imu.is_calibrated and replayed[0].imu.offset_ns == trace[1][66].imu.offset_ns


def test_a_trace_of_format_1_replays_on_this_build():
    """It starts at a checkpoint, and was recorded with numpy 2.4 and OpenCV 5.1 on x86-64."""
    path = FIXTURES / "trace-format-1.mcap"
    frames = [e for e in sightmark.open_source(path).events if isinstance(e, Frame)]
    assert len(frames) == 15
    for frame, result in zip(frames, replay(path), strict=True):
        ((recorded,), (found,)) = frame.noted["objects"], result.objects
        assert (result.frame, found.id, found.track) == (frame.noted["frame"], "Astronaut", 1)
        assert corner_distance(found.corners, recorded["corners"]) < 0.5


@pytest.mark.parametrize(
    "name", ["os:system", "sightmark_edge.core:dataclass", "sightmark_edge.session:Session"]
)
def test_a_checkpoint_can_make_only_the_cores_classes(name):
    state = ["object", "sightmark_edge.core:Core", {"x": ["object", name, {}]}]
    with pytest.raises(SourceError, match="damaged"):
        saved_state.restore(zlib.compress(msgpack.packb(state)))


def test_a_lossy_trace_is_smaller_and_replays_closely(walk, endpoint, trace, tmp_path):
    results, _ = record(walk[1], endpoint, sightmark.Recording(tmp_path / "t.mcap", lossy=True))
    assert (tmp_path / "t.mcap").stat().st_size < trace[0].stat().st_size / 2
    assert_close(replay(tmp_path / "t.mcap"), results, 1)


@pytest.mark.parametrize("tail", [b"", bytes(5000), b"\x06" + b"\xee" * 999])
def test_a_trace_that_was_cut_off_replays_up_to_there(trace, tmp_path, tail):
    data = trace[0].read_bytes()
    (tmp_path / "t.mcap").write_bytes(data[: len(data) * 2 // 3] + tail)
    results = replay(tmp_path / "t.mcap")
    assert len(results) > 35 and essence(results) == essence(trace[1][: len(results)])


def test_damage_and_newer_formats_are_named(trace, tmp_path):
    data = trace[0].read_bytes()
    middle = len(data) // 2
    (tmp_path / "bad.mcap").write_bytes(data[:middle] + bytes(9) + data[middle + 9 :])
    with pytest.raises(SourceError, match="damaged after"):
        replay(tmp_path / "bad.mcap")
    (tmp_path / "new.mcap").write_bytes(
        data.replace(b"format\x01\0\0\x001", b"format\x01\0\0\x002", 1)
    )
    with pytest.raises(SourceError, match="newer sightmark"):
        replay(tmp_path / "new.mcap")
    assert topics.event_of("/events", b'{"type": "from the future"}') is None


def test_a_recording_stops_whole_at_its_cap_and_never_replaces_another(walk, endpoint, tmp_path):
    (tmp_path / "t.mcap").write_text("an earlier failure")
    results, problem = record(walk[1], endpoint, sightmark.Recording(tmp_path / "t.mcap", max_mb=2))
    assert "limit of 2 MB" in problem and len(results) == 90
    assert 1.8e6 < (tmp_path / "t.mcap").stat().st_size <= 2e6
    kept = replay(tmp_path / "t.mcap")
    assert essence(kept) == essence(results[: len(kept)])
    assert [path.read_text() for path in tmp_path.glob("t-*.mcap")] == ["an earlier failure"]


def test_a_full_card_does_not_stop_tracking(walk, endpoint, tmp_path, monkeypatch):
    results, problem = record(walk[1], endpoint, "/dev/full")
    assert "no space left" in problem and results[-1].objects
    usage = shutil.disk_usage(tmp_path)._replace(free=10**6)
    monkeypatch.setattr(stores.shutil, "disk_usage", lambda _: usage)
    monkeypatch.setattr(recorder, "_SYNC_EVERY_S", 0.01)
    assert "nearly full" in record(walk[1], endpoint, tmp_path / "t.mcap")[1]
    with pytest.raises(SightmarkError, match="cannot record there"):
        sightmark.Session(endpoint, record=tmp_path / "no/folder.mcap")


def test_a_stalled_card_leaves_a_gap_after_which_replay_is_exact_again(walk, endpoint, tmp_path):
    os.mkfifo(tmp_path / "card")
    card = os.fdopen(os.open(tmp_path / "card", os.O_RDONLY | os.O_NONBLOCK), "rb")
    os.set_blocking(card.fileno(), True)
    copying = threading.Thread(target=lambda: (tmp_path / "t.mcap").write_bytes(card.read()))
    frames = [event.pixels for event in walk[1] if isinstance(event, Frame)][:20]
    results = []
    with card, sightmark.Session(endpoint, record=tmp_path / "card") as session:
        while not session.recording_problem:  # tracking would hang here if it waited
            results.append(session.track(frames[len(results) % 20]))
        results += [session.track(frame) for frame in frames]
        copying.start()
        until(lambda: not session._recorder._backlog())
        results += [session.track(frame) for frame in frames]
        session.close()
        copying.join()
    assert "leaves out frames" in session.recording_problem
    replayed = replay(tmp_path / "t.mcap")
    assert replayed[-1].frame == results[-1].frame and len(replayed) <= len(results) - 20
    assert essence(replayed) == essence([results[result.frame] for result in replayed])


def test_a_ring_keeps_its_last_seconds_and_the_run_before(walk, endpoint, tmp_path):
    ring = sightmark.Recording(tmp_path / "ring", ring_minutes=1 / 60)
    results, _ = record(walk[1], endpoint, ring)
    sightmark.cut_trace(ring.path, tmp_path / "saved.mcap")
    saved = replay(tmp_path / "saved.mcap")
    assert 30 <= len(saved) < 70 and essence(saved) == essence(results[-len(saved) :])
    assert isinstance(next(sightmark.open_source(ring.path).events), Checkpoint)
    with (
        sightmark.Session(endpoint, record=ring),
        pytest.raises(SightmarkError, match="another run"),
    ):
        sightmark.Session(endpoint, record=ring)
    record(walk[1], endpoint, dataclasses.replace(ring, ring_minutes=5, max_mb=3))
    assert essence(replay(ring.path / "previous")) == essence(saved)
    assert 1.5e6 < sum(path.stat().st_size for path in ring.path.glob("*.mcap")) <= 3e6


def test_a_ring_named_as_a_file_ends_as_that_file(walk, endpoint, tmp_path):
    results, _ = record(
        walk[1], endpoint, sightmark.Recording(tmp_path / "t.mcap", ring_minutes=0.01)
    )
    assert [path.name for path in tmp_path.iterdir()] == ["t.mcap"]
    assert essence(replay(tmp_path / "t.mcap"))[-18:] == essence(results)[-18:]


def test_a_killed_device_loses_under_a_second_and_its_ring_is_saved_on_a_signal(
    jpegs, endpoint, tmp_path
):
    with (
        Webcam(jpegs) as camera,
        devices.serial_device(tmp_path / "imu", lambda _: devices.witmotion()),
        devices.serial_device(tmp_path / "gps", lambda _: devices.gga(), 5),
    ):
        (tmp_path / "device.toml").write_text(f"""
            server = "{endpoint}"
            camera = {{ driver = "mjpeg", url = "{camera.url.replace("//", "//me:secret@")}" }}
            imu = {{ driver = "witmotion", port = "{tmp_path}/imu" }}
            position = {{ driver = "nmea", port = "{tmp_path}/gps" }}
            recording = {{ path = "ring", ring_minutes = 1 }}
        """)
        command = [*COMMAND, "track", tmp_path / "device.toml", "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                lines = []
                while not (lines and lines[-1]["objects"] and lines[-1]["imu"] == "ok"):
                    lines.append(json.loads(process.stdout.readline()))
                process.send_signal(signal.SIGUSR1)
                while not any(tmp_path.glob("ring-*.mcap")):
                    lines.append(json.loads(process.stdout.readline()))
            finally:
                process.kill()
            lines += map(json.loads, process.stdout)
    done = cli("track", tmp_path / "ring", "--json")
    replayed = [json.loads(line) for line in done.stdout.splitlines()]
    assert "repeats the recorded run exactly" in done.stderr
    assert [{**line, "track_ms": 0} for line in replayed] == [
        {**line, "track_ms": 0} for line in lines[: len(replayed)]
    ]
    assert lines[-1]["t_ns"] - replayed[-1]["t_ns"] < SECOND
    saved = next(tmp_path.glob("ring-*.mcap")).read_bytes()
    assert b"-33.8688" in saved and b"witmotion" in saved.lower() and b"secret" not in saved


def test_what_is_written_is_on_disk_within_a_second(jpegs, walk, endpoint, tmp_path, monkeypatch):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(
        os, "fsync", lambda file: synced.append(os.fstat(file).st_size) or fsync(file)
    )
    with sightmark.Session(endpoint, record=tmp_path / "t.mcap") as session:
        time.sleep(0.5)
        session.track(next(e.pixels for e in walk[1] if isinstance(e, Frame)))
        until(lambda: max(synced, default=0) > 30_000, seconds=5)  # though no other frame follows
        assert len(replay(tmp_path / "t.mcap")) == 1


def test_a_cut_becomes_a_check_that_can_fail(trace, walk, endpoint, tmp_path):
    cut, expected = tmp_path / "cut.mcap", tmp_path / "cut.toml"
    assert cli("trace", "cut", trace[0], cut, "--from", 0.3, "--to", 1.7).returncode == 0
    done = cli("trace", "check", cut)
    assert done.returncode == 1 and "no [[expect]] yet" in done.stderr
    corners = walk[0].truth(18)[0].corners
    right = f"""
        [[expect]]
        id = "Astronaut"
        to_s = 0.5
        [[expect]]
        id = "Astronaut"
        at_s = 0.3
        corners = {corners.tolist()}
        within_px = 1
        [[expect]]
        none = true
        from_s = 1.3
    """
    expected.write_text(right)
    for arguments in ([cut], [tmp_path, "--server", endpoint]):
        done = cli("trace", "check", *arguments)
        assert (done.returncode, done.stdout.count("pass")) == (0, 3), done.stdout
    wrong = right.replace('"Astronaut"', '"Cat"', 1).replace(
        str(corners.tolist()), str((corners + 3).tolist())
    )
    expected.write_text(wrong.replace("1.3", "0.0\n[[expect]]\nnone = true\nfrom_s = 9"))
    done = cli("trace", "check", cut)
    assert (done.returncode, done.stdout.count("FAIL")) == (1, 4)
    for cause in ("saw 'Astronaut'", "px off", "no frame there"):
        assert cause in done.stdout
