"""A ROS 2 node: `image`, `camera_info` and `imu` in; `detections` and `poses` out.

    python ros2_node.py --ros-args -p target:=tcp://server:5577 -r image:=/camera/image_raw

The conversions are tested on messages from the rosbags package. `main` has never been run.
"""

import cv2
import numpy as np

import sightmark

CHANNELS = {"mono8": 1, "bgr8": 3, "rgb8": 3, "bgra8": 4, "rgba8": 4}


def nanoseconds(header):
    return header.stamp.sec * 10**9 + header.stamp.nanosec


def frame_from(image):
    if (channels := CHANNELS.get(image.encoding)) is None:
        raise ValueError(f"convert {image.encoding} to one of {', '.join(CHANNELS)}")
    rows = np.frombuffer(image.data, np.uint8).reshape(image.height, image.step)
    pixels = rows[:, : image.width * channels].reshape(image.height, image.width, channels)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if "rgb" in image.encoding else pixels


def calibration_from(info):
    fx, _, cx, _, fy, cy, *_ = map(float, info.k)
    if fx == 0:  # the camera is not calibrated
        return sightmark.Calibration()
    if any(info.d) and info.distortion_model not in ("plumb_bob", "rational_polynomial"):
        raise ValueError(f"the {info.distortion_model} model is not supported; rectify the image")
    return sightmark.Calibration(sightmark.Intrinsics(fx, fy, cx, cy, tuple(info.d)))


def add_imu(session, imu):
    def values(vector, covariance):  # a first covariance of -1 means "not measured"
        return None if covariance[0] == -1 else (vector.x, vector.y, vector.z)

    if gyro := values(imu.angular_velocity, imu.angular_velocity_covariance):
        acceleration = values(imu.linear_acceleration, imu.linear_acceleration_covariance)
        session.add_imu(nanoseconds(imu.header), gyro, acceleration)


def messages_from(result, header, new):
    """Detections and poses, in the camera's optical frame. `new` makes a message by its type."""
    detections, poses = [], []
    for found in result.objects:
        if found.corners is None or found.state == "offscreen":
            continue
        hypothesis = new("vision_msgs/msg/ObjectHypothesisWithPose")
        hypothesis.hypothesis.class_id, hypothesis.hypothesis.score = found.id, 1.0
        if found.pose and found.pose.is_metric:  # ROS wants metres, so the object needs a width
            pose = hypothesis.pose.pose
            pose.position.x, pose.position.y, pose.position.z = map(float, found.pose.translation)
            turn = pose.orientation
            turn.w, turn.x, turn.y, turn.z = map(float, found.pose.rotation_wxyz)
            poses.append(pose)
        detection = new("vision_msgs/msg/Detection2D")
        detection.header, detection.id, detection.results = header, str(found.track), [hypothesis]
        low, high = np.min(found.corners, axis=0), np.max(found.corners, axis=0)
        box = detection.bbox
        box.center.position.x, box.center.position.y = ((low + high) / 2).tolist()
        box.size_x, box.size_y = (high - low).tolist()
        detections.append(detection)
    all_detections, all_poses = (
        new("vision_msgs/msg/Detection2DArray"),
        new("geometry_msgs/msg/PoseArray"),
    )
    all_detections.header, all_detections.detections = header, detections
    all_poses.header, all_poses.poses = header, poses
    return all_detections, all_poses


def main():
    import rclpy
    from geometry_msgs.msg import PoseArray
    from rclpy.qos import qos_profile_sensor_data as qos
    from rosidl_runtime_py.utilities import get_message
    from sensor_msgs.msg import CameraInfo, Image, Imu
    from vision_msgs.msg import Detection2DArray

    rclpy.init()
    node = rclpy.create_node("sightmark")
    target = node.declare_parameter("target", "tcp://127.0.0.1:5577").value
    detections = node.create_publisher(Detection2DArray, "detections", 10)
    poses = node.create_publisher(PoseArray, "poses", 10)
    session = None

    def on_info(info):
        nonlocal session
        session = session or sightmark.Session(target, calibration=calibration_from(info))

    def on_image(image):
        if session:
            result = session.track(frame_from(image), nanoseconds(image.header))
            found, placed = messages_from(result, image.header, lambda name: get_message(name)())
            detections.publish(found)
            poses.publish(placed)

    node.create_subscription(CameraInfo, "camera_info", on_info, qos)
    node.create_subscription(Image, "image", on_image, qos)
    node.create_subscription(Imu, "imu", lambda imu: session and add_imu(session, imu), qos)
    rclpy.spin(node)


if __name__ == "__main__":
    main()
