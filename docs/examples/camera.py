"""Play a recording as a network camera, to try a profile or a robot with no hardware.

python camera.py walk 8080    # then: sightmark track http://127.0.0.1:8080/video ...
"""

import contextlib
import http.server
import itertools
import sys
import time

import cv2

import sightmark
from sightmark.drivers import Frame

recording, port = sys.argv[1:]
source = sightmark.open_source(recording)
frames = (event.picture() for event in source.events if isinstance(event, Frame))
jpegs = [cv2.imencode(".jpg", frame)[1].tobytes() for frame in frames]


class Camera(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            for jpeg in itertools.cycle(jpegs + jpegs[::-1]):  # forth and back, so it never jumps
                self.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\n\r\n" + jpeg + b"\r\n")
                time.sleep(1 / source.frames_per_second)


with http.server.ThreadingHTTPServer(("127.0.0.1", int(port)), Camera) as server:
    print(f"Playing on http://127.0.0.1:{port}/video", file=sys.stderr)
    with contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()
