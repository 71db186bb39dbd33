"""SIFT + FLANN behind imagezmq, as a program: its arguments are an endpoint and picture files.

It prints an empty line when ready, and answers each JPEG with the number of a picture, or -1.
"""

import sys
from pathlib import Path

import cv2
import imagezmq
import numpy as np

from sightmark.bench.peers import retrieval, sift
from sightmark.process import tune_process


def main(endpoint: str, *files: str) -> None:
    tune_process()
    references = [retrieval.describe_file(Path(file)) for file in files]
    rank = retrieval.flann(references)
    hub = imagezmq.ImageHub(endpoint)
    print(flush=True)
    while True:
        grey = cv2.imdecode(np.frombuffer(hub.recv_jpg()[1], np.uint8), cv2.IMREAD_GRAYSCALE)
        best = retrieval.recognize(sift.root_sift(grey), rank, references)
        hub.send_reply(str(-1 if best is None else best).encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
