# Fork with a held lock: the pool's handler thread forks a replacement worker while the main thread holds GENERATOR_LOCK.
# https://github.com/numpy/numpy/issues/9248
import multiprocessing
import random
import sys
import threading

GENERATOR_LOCK = threading.Lock()
GENERATOR = random.Random(1)


def generate_samples(sample_count: int) -> list[float]:
    with GENERATOR_LOCK:
        return [GENERATOR.random() for _ in range(sample_count)]


def run_trial(seed: float) -> float:
    with GENERATOR_LOCK:
        GENERATOR.seed(seed)
    return sum(generate_samples(2000))


def compute_baseline(samples: list[float]) -> float:
    return sum(abs(left - right) for left in samples for right in range(30000))


def main() -> int:
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        results = [pool.apply_async(run_trial, (seed,)) for seed in range(2)]
        baseline = compute_baseline([0.25, 0.5, 0.75])
        baseline += compute_baseline(generate_samples(2))
        total = sum(result.get() for result in results)
    return 0 if 0 < total < baseline else 1


if __name__ == "__main__":
    sys.exit(main())
