"""The number of CPUs that this process may use."""

from functools import cache


@cache
def get_cpu_count() -> int:
    """Return the CPU count, limited by the process's affinity and by a container's quota."""
    from loky import cpu_count

    return int(cpu_count())
