"""Stand-ins for hardware, which drivers reach through their real interfaces."""

import contextlib
import functools
import math
import operator
import os
import pty
import socketserver
import struct
import threading
import time
import tty

from helpers import until
from sightmark_edge.sensors.registry import driver_from
from sightmark_edge.sensors.runner import Runner


@contextlib.contextmanager
def reading(role, **section):
    """A driver at work: what it has given so far, and its runner."""
    given = []
    runner = Runner(driver_from(role, section), given.append)
    with contextlib.closing(runner):
        yield given, runner


def first(count, role, **section):
    with reading(role, **section) as (given, runner):
        until(lambda: len(given) >= count or runner.problem)
        assert runner.problem is None
    return given[:count]


def problem_of(role, **section):
    with reading(role, **section) as (_, runner):
        return until(lambda: runner.problem)


@contextlib.contextmanager
def repeating(step, hertz):
    """Calls `step` with rising numbers, in a thread."""
    stop = threading.Event()

    def run():
        started, number = time.monotonic(), 0
        while not stop.wait(max(started + number / hertz - time.monotonic(), 0)):
            step(number)
            number += 1

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextlib.contextmanager
def serial_port(link):
    """A pty under the name `link`. Gives the descriptor of the device's end."""
    device, port = pty.openpty()
    tty.setraw(port)
    link.symlink_to(os.ttyname(port))
    try:
        yield device
    finally:
        link.unlink()
        os.close(device)
        os.close(port)


@contextlib.contextmanager
def serial_device(link, packet, hertz=100):
    def send(number):
        with contextlib.suppress(BlockingIOError):  # nobody is listening
            os.write(device, packet(number))

    with serial_port(link) as device:
        os.set_blocking(device, False)
        with repeating(send, hertz):
            yield device


@contextlib.contextmanager
def tcp_server(talk):
    """`talk` gets each connection's handler. Gives the port."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError):
                talk(self)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def witmotion(rates=(0, 0, 0), acceleration_g=(0, 0, 1)):
    """One cycle, for rates in rad/s."""

    def packet(kind, values, full_scale):
        body = struct.pack("<2B4h", 0x55, kind, *(round(v / full_scale * 32768) for v in values), 0)
        return body + bytes([sum(body) % 256])

    return packet(0x51, acceleration_g, 16) + packet(0x52, rates, math.radians(2000))


def rvc(count, yaw=0.0, pitch=0.0, roll=0.0):
    angles = (round(100 * degrees) for degrees in (yaw, pitch, roll))
    body = struct.pack("<B6h3x", count % 256, *angles, 0, 0, 1000)
    return b"\xaa\xaa" + body + bytes([sum(body) % 256])


def checksummed(text):
    return b"%s*%02X\r\n" % (text.encode(), functools.reduce(operator.xor, text.encode()))


def gga(quality=1):
    return b"$" + checksummed(f"GNGGA,120000,3352.128,S,07030.000,W,{quality},09,1.2,5,M,0,M,,")


def write_tree(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")


def iio_device(root):
    """An MPU-6050's files, after a device that is no IMU. It lies still, and is mounted turned."""
    write_tree(root / "sys/bus/iio/devices/iio:device0", {"name": "adc", "in_voltage0_raw": 1})
    folder = root / "sys/bus/iio/devices/iio:device1"
    files = {
        "name": "mpu6050", "sampling_frequency": 50, "current_timestamp_clock": "realtime",
        "in_accel_scale": 0.005, "in_anglvel_scale": 0.001, "in_anglvel_z_offset": 10,
        "in_mount_matrix": "0, 1, 0; -1, 0, 0; 0, 0, 1", "buffer/enable": 0, "buffer/length": 2,
    }  # fmt: skip
    channels = [f"accel_{axis}" for axis in "xyz"] + ["temp"] + [f"anglvel_{a}" for a in "xyz"]
    for index, (name, raw) in enumerate(zip(channels, (0, 0, 1960, 0, 1, 2, -10), strict=True)):
        kind = "le:s12/16>>4" if name.startswith("accel") else "be:s16/16>>0"
        files[f"in_{name}_raw"] = raw
        files |= {
            f"scan_elements/in_{name}_{k}": v
            for k, v in (("en", 1), ("index", index), ("type", kind))
        }
    files |= {
        f"scan_elements/in_timestamp_{k}": v
        for k, v in (("en", 0), ("index", 7), ("type", "le:s64/64>>0"))
    }
    write_tree(folder, files)
    return folder


def command(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
