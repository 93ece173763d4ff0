"""Timing utilities. Two implementations run alternately, so that machine load affects both."""

import statistics
import time

import torch

_GPU_ROUND_COUNT = 11  # the median excludes the first round, in which cuDNN tunes each input size


def measure_seconds(function, *args):
    """Measure the wall-clock time of one call, including the GPU work that it queues.

    Args:
        function: The function to call.
        *args: Its arguments.

    Returns:
        The elapsed time in seconds.
    """
    synchronize = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    synchronize()
    start = time.perf_counter()
    function(*args)
    synchronize()
    return time.perf_counter() - start


def print_comparison(name, baseline, optimized, cases, warm_up=True):
    """Print a Markdown table row with the mean time of two implementations and their ratio.

    Args:
        name: The label of the row.
        baseline: The reference implementation, a function of one case.
        optimized: mmwsl's implementation, a function of one case.
        cases: The inputs to average over.
        warm_up: Whether to run both functions on the first case before the measurement.
    """
    if warm_up:
        baseline(cases[0])
        optimized(cases[0])
    rounds = []
    for _ in range(_GPU_ROUND_COUNT if torch.cuda.is_available() else 1):
        times = [
            (measure_seconds(baseline, case), measure_seconds(optimized, case)) for case in cases
        ]
        rounds.append(map(statistics.mean, zip(*times)))
    baseline_time, optimized_time = map(statistics.median, zip(*rounds))
    speedup = baseline_time / optimized_time
    print(
        f"| {name} | {baseline_time:.3g} s | {optimized_time:.3g} s | {speedup:.2f}x |", flush=True
    )
