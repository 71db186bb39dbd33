"""Against the real imagezmq package."""

import json
import threading

import imagezmq
import numpy as np
import pytest
import zmq

import sightmark
from helpers import unused_endpoint
from sightmark.bench.serving import serving
from sightmark_protocol import pictures


def sender(endpoint, **options):
    made = imagezmq.ImageSender(endpoint, **options)
    made.zmq_socket.linger, made.zmq_socket.rcvtimeo = 0, 20_000
    return made


def test_a_stock_sender_gets_the_json_of_recognize(catalogue, shot):
    options = "--workers", "1", "--imagezmq", "tcp://127.0.0.1:*", "--allow", "127.0.0.0/31"
    with serving(catalogue, *options) as served, sender(served.addresses[1]) as camera:
        for reply in (
            camera.send_image("pi", shot[0]),
            camera.send_jpg("pi", pictures.encode_jpeg(shot[0], 90)),
        ):
            answer = json.loads(reply)
            assert (list(answer), answer["image"]) == (["image", "ms", "objects", "partial"], "pi")
            np.testing.assert_allclose(answer["objects"][0]["corners"], shot[1], atol=1)
        assert "uint8" in json.loads(camera.send_image("pi", np.zeros((9, 9))))["error"]
        assert "not a picture" in json.loads(camera.send_jpg("pi", b"junk"))["error"]
        with sender(served.addresses[1].replace("://", "://127.0.0.2:0;")) as stranger:
            stranger.zmq_socket.rcvtimeo = 700
            with pytest.raises(zmq.Again):
                stranger.send_jpg("elsewhere", b"junk")


@pytest.mark.parametrize("scheme", ["imagezmq", "imagezmq-sub"])
def test_a_stream_is_a_source(endpoint, shot, scheme):
    address, stop = unused_endpoint(), threading.Event()

    def stream():
        with sender(address, REQ_REP=scheme == "imagezmq") as camera:
            while not stop.wait(0.01):
                camera.send_image("pi", shot[0])
                camera.send_jpg("pi", pictures.encode_jpeg(shot[0], 90))

    streaming = threading.Thread(target=stream)
    streaming.start()
    source = sightmark.open_source(address.replace("tcp", scheme))
    try:
        with sightmark.Session(endpoint) as session:
            found = next(
                r.objects for _, r in session.run(source.events) if r.objects or r.frame > 2000
            )
    finally:
        stop.set()
        streaming.join()
        source.events.close()
    np.testing.assert_allclose(found[0].corners, shot[1], atol=1)
