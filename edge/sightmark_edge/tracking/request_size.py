"""Fitting the JPEG's size to the link."""

from sightmark_edge.events import MILLISECOND, SECOND

# Pixels and JPEG quality. Each step roughly halves the bytes.
STEPS = ((960 * 540, 80), (640 * 480, 55), (480 * 360, 45), (360 * 270, 35))
_QUICK_NS = 300 * MILLISECOND
_WORTH_IT = 0.75  # a smaller picture has to cut the wait to this share
_MEMORY_NS = 30 * SECOND


class RequestSize:
    """Steps down while that shortens the wait. A link that is just far away keeps full size."""

    def __init__(self) -> None:
        self._waits: dict[int, tuple[float, int]] = {}  # by step: the usual wait, and when measured

    def step(self, now_ns: int) -> int:
        waits = {
            step: wait for step, (wait, at_ns) in self._waits.items() if now_ns - at_ns < _MEMORY_NS
        }
        step = 0
        while step + 1 < len(STEPS) and waits.get(step, 0) > _QUICK_NS:
            if waits.get(step + 1, 0) > _WORTH_IT * waits[step]:
                break
            step += 1
        return step

    def observe(self, step: int, wait_ns: int, now_ns: int) -> None:
        usual, at_ns = self._waits.get(step, (wait_ns, now_ns))
        is_recent = now_ns - at_ns < _MEMORY_NS
        self._waits[step] = ((usual + wait_ns) / 2 if is_recent else wait_ns), now_ns
