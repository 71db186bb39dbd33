"""Thread counts, for the commands that own their process. The library never sets them."""

import cv2
import threadpoolctl


def use_one_thread() -> None:
    """Our operations are small: waking a pool for each costs more than it saves."""
    cv2.setNumThreads(1)
    threadpoolctl.threadpool_limits(1)
