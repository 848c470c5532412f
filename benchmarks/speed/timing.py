"""Times calls side by side, and summarizes the speedups."""

import signal
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.datasets import GROUPS, TableSource
from benchmarks.markdown import Table, format_ratio
from benchmarks.processes import ProcessResult

PEER_TIMEOUT_SECONDS = 20
MIN_SECONDS = 0.1
MAX_SECONDS_TO_REPEAT = 1.5
# A library's threads spin for a while after its call, so a turn must outlast that.
TURN_SECONDS = 0.05


class Speedup(NamedTuple):
    """A peer's time over cmote's on one table. `ratio` is None if the peer was skipped."""

    source: TableSource
    ratio: float | None
    variant: str = ""

    @property
    def title(self) -> str:
        return f"{self.source.name}, {self.variant}" if self.variant else self.source.name


def time_calls[K](
    calls: dict[K, Callable[[], object]], peers: Collection[K] = (), min_seconds: float = MIN_SECONDS
) -> dict[K, float]:
    """Return the fastest time of each call. The calls take turns, so that a slow period affects all alike.

    Each is repeated for `min_seconds`, and at least twice unless it takes MAX_SECONDS_TO_REPEAT. A key in `peers` is
    absent from the result if its call rejects the table or exceeds PEER_TIMEOUT_SECONDS. If all are, it is empty.
    """
    durations = {key: [] for key in calls}
    while pending_keys := [key for key, values in durations.items() if _needs_repeat(values, min_seconds)]:
        for key in pending_keys:
            try:
                with _raise_after(PEER_TIMEOUT_SECONDS if key in peers else 0):
                    durations[key] += _time_turn(calls[key])
            except (TimeoutError, RuntimeError, ValueError) as error:
                if key not in peers:
                    raise
                print(f"Skipped {key}: {error}", file=sys.stderr)
                del durations[key]
                if not any(peer in durations for peer in peers):
                    return {}
    return {key: min(values) for key, values in durations.items()}


def time_processes(*runners: Callable[[], ProcessResult], max_seconds_to_repeat: float = 4) -> list[float]:
    """Return the faster of two runs of each process, in turns. A run of `max_seconds_to_repeat` is not repeated."""
    first_times = [run().seconds for run in runners]
    return [
        min(seconds, run().seconds) if seconds < max_seconds_to_repeat else seconds
        for run, seconds in zip(runners, first_times, strict=True)
    ]


def compute_speedup[K](seconds: dict[K, float], key: K, peer_keys: Collection[K]) -> float | None:
    """Return the time of the fastest peer over that of `key`, or None if every peer was skipped."""
    peer_seconds = [seconds[peer] for peer in peer_keys if peer in seconds]
    return min(peer_seconds) / seconds[key] if peer_seconds else None


def tabulate_speedups(title: str, speedups: dict[str, list[Speedup]]) -> Table:
    """Return one row for each key: the geometric mean in each group of tables and overall, and the worst table."""
    rows = []
    skipped = []
    for label, values in speedups.items():
        if names := dict.fromkeys(value.source.name for value in values if value.ratio is None):
            skipped.append(f"{label} ({', '.join(names)})")
        if measured := [value for value in values if value.ratio is not None]:
            by_group = [[value for value in measured if value.source.group == group] for group in GROUPS]
            worst = min(measured, key=lambda value: value.ratio)
            worst_text = f"{format_ratio(worst.ratio)} ({worst.title})"
            rows.append([label, *map(_format_mean, by_group), f"**{_format_mean(measured)}**", worst_text])
    note = f"Skipped, because the peer rejected the table or took over {PEER_TIMEOUT_SECONDS} s: {'; '.join(skipped)}."
    return Table([title, "Development", "Held out", "Geometric mean", "Worst table"], rows, note if skipped else "")


def list_speedups(speedups: dict[str, list[Speedup]]) -> Table:
    """Return one row for each measured speedup."""
    rows = [
        [label, value.title, value.source.group, format_ratio(value.ratio)]
        for label, values in speedups.items()
        for value in values
        if value.ratio is not None
    ]
    return Table(["Work", "Table", "Group", "Speedup"], rows)


def report_speedups(title: str, speedups: dict[str, list[Speedup]], verbose: bool) -> list[Table]:
    return [tabulate_speedups(title, speedups), *([list_speedups(speedups)] if verbose else [])]


def _format_mean(speedups: list[Speedup]) -> str:
    return format_ratio(geometric_mean(value.ratio for value in speedups)) if speedups else ""


def _needs_repeat(durations: list[float], min_seconds: float) -> bool:
    return sum(durations) < (min_seconds if len(durations) > 1 else max(min_seconds, MAX_SECONDS_TO_REPEAT))


def _time_turn(call: Callable[[], object]) -> list[float]:
    durations = []
    while sum(durations) < TURN_SECONDS:
        start_time = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start_time)
    return durations


@contextmanager
def _raise_after(timeout_seconds: int) -> Iterator[None]:
    """Raise TimeoutError in the block after `timeout_seconds`, once its native call returns. 0 means no timeout."""

    def raise_timeout(*_: object) -> None:
        raise TimeoutError(f"the call took over {timeout_seconds} s")

    previous_handler = signal.signal(signal.SIGALRM, raise_timeout)
    signal.alarm(timeout_seconds)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, previous_handler)
