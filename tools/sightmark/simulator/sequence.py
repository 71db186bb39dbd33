"""Frames, IMU samples and the truth about them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np

from sightmark.simulator.camera import Camera
from sightmark.simulator.scene import Panel, Scene
from sightmark.simulator.script import Script, value_at
from sightmark.simulator.trajectory import Trajectory
from sightmark_edge.calibration import Calibration, Intrinsics
from sightmark_edge.events import MILLISECOND, SECOND, Frame, ImuSample, Vector
from sightmark_edge.source import Source, in_time_order
from sightmark_protocol import geometry
from sightmark_protocol.geometry import Array, Size

_START_NS = SECOND
_SAMPLE_POINTS = (np.indices((12, 12)).reshape(2, -1).T + 0.5) / 12
_HAND_COLOUR = np.array([105, 135, 185], np.float32)


@dataclass(frozen=True, eq=False)
class SequenceOptions:
    seed: int = 0
    seconds: float = 8.0
    size: Size = (640, 480)
    frames_per_second: float = 30.0
    exposure_ms: float = 8.0
    readout_ms: float = 0.0  # the rolling shutter, from the top row to the bottom
    noise: float = 2.0  # grey levels
    imu_hertz: float = 200.0
    gyro_bias: Vector = (0.004, -0.006, 0.003)  # rad/s
    imu_offset_ms: float = 0.0  # IMU time minus camera time
    stamp_jitter_ms: float = 0.0  # the standard deviation of the frames' stamps
    focal_gain: float = 1.0  # over the focal length that a tracker assumes
    cam_from_imu: Array = field(default_factory=lambda: np.eye(3))


@dataclass(frozen=True)
class Truth:
    id: str
    corners: Array | None  # None while part of the object is behind the camera
    visible: float  # the share that is inside the frame and not covered


class Sequence:
    def __init__(self, scene: Scene, script: Script, options: SequenceOptions) -> None:
        self.scene, self.options = scene, options
        self._script = script
        self._trajectory = Trajectory(script, options.seconds, options.seed)
        self.intrinsics = Intrinsics.usual(options.size, options.focal_gain)
        self._camera = Camera(
            scene, self._trajectory, options.size, self.intrinsics.matrix(),
            options.exposure_ms / 1000, options.readout_ms / 1000,
        )  # fmt: skip
        self.frame_count = max(round(options.seconds * options.frames_per_second), 1)
        width, height = options.size
        random = np.random.default_rng([options.seed, 3])
        self._noise = options.noise * random.standard_normal((2 * height, width, 1), np.float32)
        self._ramp = np.linspace(-0.3, 0.3, width, dtype=np.float32)[:, None]

    def source(self) -> Source:
        """The calibration has the true lens and axes. It does not give away the clock offset."""
        frames = map(self.frame, range(self.frame_count))
        return Source(
            in_time_order(self.imu_samples(), frames),
            self.options.frames_per_second,
            self.frame_count,
            calibration=Calibration(self.intrinsics, self.options.cam_from_imu),
        )

    def t_ns(self, number: int) -> int:
        options = self.options
        jitter_ms = np.random.default_rng([options.seed, 6, number]).normal(
            0, options.stamp_jitter_ms
        )
        return _START_NS + round(
            number * SECOND / options.frames_per_second + jitter_ms * MILLISECOND
        )

    def pose(self, number: float) -> tuple[Array, Array]:
        """`world_from_cam`, as a rotation and the camera's position."""
        rotations, positions = self._trajectory.poses(
            np.array([number / self.options.frames_per_second])
        )
        return rotations[0], positions[0]

    def frame(self, number: int) -> Frame:
        t_s = number / self.options.frames_per_second
        pixels = self._camera.render(t_s)
        if (hand := self._hand(t_s)) is not None:
            pixels += hand[..., None] * (_HAND_COLOUR * (1 + self._ramp) - pixels)
        light = float(value_at(self._script.light, np.array(t_s / self.options.seconds)))
        if light != 1:
            pixels *= light * (1 + min(abs(1 - light), 1) * self._ramp)
        height = self.options.size[1]
        first_row = np.random.default_rng([self.options.seed, 4, number]).integers(height)
        pixels += self._noise[first_row : first_row + height]
        return Frame(self.t_ns(number), cv2.convertScaleAbs(np.maximum(pixels, 0)))

    def imu_samples(self) -> Iterator[ImuSample]:
        options = self.options
        if not options.imu_hertz:
            return
        times_s = np.arange(-0.1, options.seconds, 1 / options.imu_hertz)
        rates, forces = (axes @ options.cam_from_imu for axes in self._trajectory.inertial(times_s))
        random = np.random.default_rng([options.seed, 5])
        rates += options.gyro_bias + random.normal(0, 0.002, rates.shape)
        forces += random.normal(0, 0.03, forces.shape)
        stamps = _START_NS + np.round(times_s * SECOND + options.imu_offset_ms * MILLISECOND)
        for t_ns, rate, force in zip(stamps, rates.tolist(), forces.tolist(), strict=True):
            yield ImuSample(int(t_ns), tuple(rate), tuple(force))

    def project(self, panel: Panel, points: Array, number: int) -> Array | None:
        """Where points in object coordinates appear, or None if any is behind the camera."""
        return self._camera.project(panel, points, number / self.options.frames_per_second)

    def truth(self, number: int) -> list[Truth]:
        t_s = number / self.options.frames_per_second
        hand = self._hand(t_s)
        truths = []
        for panel in self.scene.panels:
            if panel.id is None or not panel.shown_s[0] <= t_s < panel.shown_s[1]:
                continue
            points = np.vstack([geometry.UNIT_SQUARE, _SAMPLE_POINTS])
            places = self.project(panel, points, number)
            if places is None:
                truths.append(Truth(panel.id, None, 0.0))
                continue
            shown = places[4:][
                geometry.inside(geometry.picture_outline(self.options.size), places[4:])
            ]
            x, y = shown.astype(int).T
            count = len(shown) if hand is None else np.count_nonzero(hand[y, x] < 0.5)
            truths.append(Truth(panel.id, places[:4], count / len(_SAMPLE_POINTS)))
        return truths

    def _hand(self, t_s: float) -> Array | None:
        """The opacity of four out-of-focus fingers that reach in from the left."""
        reach = float(value_at(self._script.cover, np.array(t_s / self.options.seconds)))
        if reach <= 0:
            return None
        width, height = self.options.size
        mask = np.zeros((height, width), np.float32)
        thickness = height // 8
        for finger, shortfall in enumerate((0.07, 0.0, 0.03, 0.12)):
            y = round(height * (0.3 + 0.135 * finger))
            tip = round((reach - shortfall) * width - thickness / 2)
            cv2.line(mask, (tip - 2 * width, y + height // 3), (tip, y), (1.0,), thickness)
        return cv2.GaussianBlur(mask, (0, 0), 2)
