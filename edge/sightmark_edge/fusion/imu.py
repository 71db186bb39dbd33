"""The camera's rotation at each frame, from whatever the IMU delivers."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from sightmark_edge.calibration import Calibration
from sightmark_edge.events import SECOND, ImuSample, Learnt, OrientationSample, Quaternion, Vector
from sightmark_edge.fusion import quaternions
from sightmark_edge.fusion.gyro import OTHER_EPOCH_NS, GyroLog, rate_between
from sightmark_edge.fusion.orientation import OrientationFilter
from sightmark_edge.fusion.self_calibration import WINDOW_NS, SelfCalibration
from sightmark_edge.fusion.visual_bias import VisualBias
from sightmark_edge.results import ImuState, ImuStatus
from sightmark_protocol.geometry import Array

_MAX_RATE = 70.0  # rad/s; past the range of any gyro
_MAX_READING = 1e9
_FIRST_FIT_FRAMES = 8
_REFIT_FRAMES = 45
_SPELL_FRAMES, _SPELL_EVERY_FRAMES = 120, 1200
_CHECK_FRAMES, _CHECK_EVERY_FRAMES = 90, 300
_TROUBLE_LINGERS_NS = SECOND // 2


@dataclass(frozen=True)
class Rotation:
    cam_from_world: Array
    run: int  # `cam_from_world` compares only within one unbroken run of samples
    rate: Vector | None  # rad/s in IMU axes; None if the IMU says nothing about this time


class Imu:
    def __init__(self, calibration: Calibration, learnt: Learnt | None = None) -> None:
        self._given = calibration
        self.cam_from_imu = (
            np.eye(3)
            if calibration.cam_from_imu is None
            else np.array(calibration.cam_from_imu, float)
        )
        self._imu_from_cam = quaternions.from_matrix(self.cam_from_imu.T)
        self.focal_gain = 1.0  # the focal length that vision found, over the assumed one
        self.status = ImuStatus(offset_ns=calibration.imu_offset_ns or 0)
        self._log = GyroLog()
        self._filter = OrientationFilter()
        self._fit = SelfCalibration()
        self._visual_bias = VisualBias()
        self._seen_bias: Vector | None = None
        self._frames = 0
        self._frames_to_fit = _FIRST_FIT_FRAMES
        self._last_orientation: OrientationSample | None = None
        self._accepted = self._rejected = 0  # since the last frame
        self._disordered_until_ns: int | None = None
        self._previous: tuple[int, Vector, int] | None = None  # frame time, integral and gap number
        self._rotation = Rotation(np.eye(3), 0, None)
        if learnt is not None:
            self._seen_bias = learnt.gyro_bias
            self.status = replace(
                self.status, is_on_other_epoch=abs(learnt.offset_ns) > OTHER_EPOCH_NS
            )
            self._adopt(
                learnt.offset_ns, quaternions.to_matrix(learnt.cam_from_imu_wxyz), learnt.focal_gain
            )

    @property
    def learnt(self) -> Learnt | None:
        if not self.status.is_calibrated:
            return None
        axes = quaternions.from_matrix(self.cam_from_imu)
        return Learnt(self.status.offset_ns, axes, self.focal_gain, self._bias())

    @property
    def world_from_cam(self) -> Quaternion | None:
        """At the latest sample."""
        if self.status.state in ("none", "missing"):
            return None
        own = self._last_orientation
        world_from_imu = own.world_from_imu_wxyz if own else self._filter.world_from_imu
        return world_from_imu and quaternions.product(world_from_imu, self._imu_from_cam)

    @property
    def has_axes(self) -> bool:
        return self._given.cam_from_imu is not None or self.status.is_calibrated

    @property
    def wants_object_motion(self) -> bool:
        """Clocks drift slowly, so once calibrated it is enough to check in spells."""
        return not self.status.is_calibrated or self._frames % _CHECK_EVERY_FRAMES < _CHECK_FRAMES

    @property
    def wants_scene_motion(self) -> bool:
        """Measuring that is costly, so it is done early on, and then in spells until it works."""
        is_in_spell = self._frames % _SPELL_EVERY_FRAMES < _SPELL_FRAMES
        return is_in_spell and (not self.status.is_calibrated or self._frames < _SPELL_FRAMES)

    def add(self, sample: ImuSample) -> None:
        times = self._log.times
        if times and times[-1] - sample.t_ns > OTHER_EPOCH_NS:  # its clock was set back
            self._log, self._previous, times = GyroLog(), None, []
        others = math.hypot(*(sample.acceleration or ()), *(sample.magnetic or ()))
        is_possible = math.hypot(*sample.gyro) < _MAX_RATE and others < _MAX_READING
        if not is_possible or (times and sample.t_ns <= times[-1]):
            self._rejected += 1
            return
        self._accepted += 1
        self._log.add(sample.t_ns, sample.gyro)
        self._filter.add(sample)

    def add_orientation(self, sample: OrientationSample) -> None:
        last = self._last_orientation
        if last is not None and 0 <= last.t_ns - sample.t_ns < OTHER_EPOCH_NS:
            self._rejected += 1
            return
        self._last_orientation = sample
        if (rate := rate_between(last, sample)) is not None:
            self.add(rate)

    def advance(self, t_ns: int) -> Rotation:
        """Move on to a frame's time."""
        self._frames += 1
        self._align_epoch(t_ns)
        reading = self._log.at(t_ns + self.status.offset_ns)
        self._rotation = self._rotation_from(reading, t_ns)
        self._previous = reading and (t_ns, reading[0], reading[2])
        self._report(t_ns, reading is not None)
        self._log.forget_before(t_ns + self.status.offset_ns - WINDOW_NS - SECOND)
        return self._rotation

    def peek(self, t_ns: int) -> Rotation:
        """The rotation at a time after the latest frame."""
        return self._rotation_from(self._log.at(t_ns + self.status.offset_ns), t_ns)

    def observe(self, start_ns: int, end_ns: int, turn: Vector) -> None:
        """Learn from the rotation that vision saw, reckoned with the assumed focal length."""
        self._fit.observe(start_ns, end_ns, turn)
        self._frames_to_fit -= 1
        if self._frames_to_fit > 0:
            return
        found = self._fit.estimate(self._log, self.status.offset_ns, self.status.is_calibrated)
        if found is None and self.status.is_calibrated:  # the first estimate may have been wrong
            found = self._fit.estimate(self._log, self.status.offset_ns, is_near=False)
        self._frames_to_fit = (
            _FIRST_FIT_FRAMES if found is None else min(found.pairs, _REFIT_FRAMES)
        )
        if found is None:
            if self.status.is_calibrated or len(self._log.times) > 1000:
                self._frames_to_fit = _REFIT_FRAMES
            return
        gain = found.focal_gain if found.explained > 0.6 else self.focal_gain
        self._adopt(found.offset_ns, found.cam_from_imu, gain)

    def _adopt(self, offset_ns: int, cam_from_imu: Array, focal_gain: float) -> None:
        """Whatever was given stays."""
        if self._given.cam_from_imu is None:
            self.cam_from_imu = cam_from_imu
            self._imu_from_cam = quaternions.from_matrix(self.cam_from_imu.T)
        if self._given.intrinsics is None:
            self.focal_gain = focal_gain
        keeps_offset = self._given.imu_offset_ns is not None and not self.status.is_on_other_epoch
        self.status = replace(
            self.status,
            is_calibrated=True,
            offset_ns=self.status.offset_ns if keeps_offset else offset_ns,
            cam_from_imu=tuple(map(tuple, self.cam_from_imu.round(4).tolist())),
            gyro_bias=self._bias(),
            focal_gain=self.focal_gain,
        )

    def observe_pose(self, track: int, t_ns: int, cam_from_object: Quaternion) -> None:
        rotation = self._rotation
        key = track, rotation.run, self.status.cam_from_imu
        used = self.cam_from_imu @ self._bias()
        bias = self._visual_bias.observe(key, t_ns, cam_from_object, rotation.cam_from_world, used)
        if bias is not None:
            self._seen_bias = tuple((bias @ self.cam_from_imu).tolist())
            self.status = replace(self.status, gyro_bias=self._bias())

    def frames_turned(self) -> None:
        """The picture was rotated or reshaped, so what was known about its axes is void."""
        self._fit, self._frames_to_fit = SelfCalibration(), _FIRST_FIT_FRAMES
        self._given = replace(self._given, cam_from_imu=None)
        self.status, self._frames = replace(self.status, is_calibrated=False), 0

    def _bias(self) -> Vector:
        return (
            self._filter.bias if self._filter.has_rested else self._seen_bias or self._filter.bias
        )

    def _rotation_from(self, reading: tuple[Vector, Vector, int] | None, t_ns: int) -> Rotation:
        old, previous = self._rotation, self._previous
        if reading is None or previous is None or reading[2] != previous[2] or t_ns <= previous[0]:
            return Rotation(old.cam_from_world, old.run + 1, reading and reading[1])
        # The previous integral may have been extrapolated; differencing against it mends that.
        span_s = (t_ns - previous[0]) / SECOND
        turn = [
            then - now + bias * span_s
            for now, then, bias in zip(reading[0], previous[1], self._bias(), strict=True)
        ]
        now_from_then = cv2.Rodrigues(self.cam_from_imu @ turn)[0]
        return Rotation(now_from_then @ old.cam_from_world, old.run, reading[1])

    def _align_epoch(self, t_ns: int) -> None:
        """Fresh samples that are nowhere near the frame are taken to be from about now."""
        times, imu_ns = self._log.times, t_ns + self.status.offset_ns
        if not self._accepted or self._log.at(imu_ns) is not None:
            return
        if min(abs(times[0] - imu_ns), abs(times[-1] - imu_ns)) > OTHER_EPOCH_NS:
            self.status = replace(
                self.status, offset_ns=times[-1] - t_ns, is_on_other_epoch=True, is_calibrated=False
            )
            self._fit, self._previous = SelfCalibration(), None

    def _report(self, t_ns: int, is_covered: bool) -> None:
        if self._rejected:
            self._disordered_until_ns = t_ns + _TROUBLE_LINGERS_NS
        state: ImuState = "ok"
        if (
            self._disordered_until_ns is not None
            and 0 < self._disordered_until_ns - t_ns <= _TROUBLE_LINGERS_NS
        ):
            state = "disordered"
        elif not self._log.times:
            state = "none"
        elif not is_covered:
            is_arriving = self._accepted or (
                self.status.state == "late"
                and t_ns + self.status.offset_ns - self._log.times[-1] < SECOND
            )
            state = "late" if is_arriving else "missing"
        self._accepted = self._rejected = 0
        if (state, self._filter.is_field_disturbed) != (
            self.status.state,
            self.status.is_field_disturbed,
        ):
            self.status = replace(
                self.status, state=state, is_field_disturbed=self._filter.is_field_disturbed
            )
