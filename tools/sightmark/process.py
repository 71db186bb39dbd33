"""Settings for the commands that own their process. The library never makes them."""

import cv2
import threadpoolctl

from sightmark_protocol.memory import keep_freed_memory


def tune_process() -> None:
    """One thread an operation. Ours are small: waking a pool costs more than it saves."""
    cv2.setNumThreads(1)
    threadpoolctl.threadpool_limits(1)
    keep_freed_memory()
