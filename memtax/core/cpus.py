"""How many CPUs a process may use."""


def thread_share(workers: int = 1) -> int:
    """The threads that each of `workers` processes may use, within the CPU affinity and any cgroup's quota."""
    import joblib

    return max(1, joblib.cpu_count() // max(1, workers))
