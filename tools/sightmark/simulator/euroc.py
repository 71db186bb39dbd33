"""Writing a source in the layout of the EuRoC MAV data set."""

from pathlib import Path

import cv2
import numpy as np
import yaml

from sightmark_edge.calibration import Intrinsics
from sightmark_edge.events import Frame, ImuSample
from sightmark_edge.source import Source
from sightmark_protocol import geometry, pictures

_IMU_HEADER = [
    "#timestamp [ns]",
    *(f"w_RS_S_{axis} [rad s^-1]" for axis in "xyz"),
    *(f"a_RS_S_{axis} [m s^-2]" for axis in "xyz"),
]


def write_euroc(folder: Path, source: Source) -> None:
    camera, imu = folder / "mav0" / "cam0", folder / "mav0" / "imu0"
    (camera / "data").mkdir(parents=True)
    imu.mkdir()
    size = (0, 0)
    with (camera / "data.csv").open("w") as frames, (imu / "data.csv").open("w") as samples:
        print("#timestamp [ns]", "filename", sep=",", file=frames)
        print(*_IMU_HEADER, sep=",", file=samples)
        for event in source.events:
            if isinstance(event, Frame):
                size = geometry.size_of(event.pixels)
                png = cv2.imencode(".png", pictures.grey_copy(event.pixels))[1]
                (camera / "data" / f"{event.t_ns}.png").write_bytes(png.tobytes())
                print(event.t_ns, f"{event.t_ns}.png", sep=",", file=frames)
            elif isinstance(event, ImuSample):
                print(event.t_ns, *event.gyro, *(event.acceleration or ()), sep=",", file=samples)
    lens = source.calibration.intrinsics or Intrinsics.usual(size)
    body_from_cam = np.eye(4)
    if source.calibration.cam_from_imu is not None:
        body_from_cam[:3, :3] = source.calibration.cam_from_imu.T
    about_camera = {
        "sensor_type": "camera",
        "T_BS": {"cols": 4, "rows": 4, "data": body_from_cam.ravel().tolist()},
        "rate_hz": source.frames_per_second,
        "resolution": list(size),
        "camera_model": "pinhole",
        "intrinsics": [lens.fx, lens.fy, lens.cx, lens.cy],
        "distortion_model": "equidistant" if lens.is_fisheye else "radial-tangential",
        "distortion_coefficients": list(lens.distortion or [0.0] * 4),
    }
    about_imu = {
        "sensor_type": "imu",
        "T_BS": {"cols": 4, "rows": 4, "data": np.eye(4).ravel().tolist()},
    }
    for sensor, about in ((camera, about_camera), (imu, about_imu)):
        (sensor / "sensor.yaml").write_text(yaml.safe_dump(about, default_flow_style=None))
