"""A Ray cluster that touches only loopback: a head node without cores, and two nodes with one each.

It prints its address, and stops when its standard input closes. Its drivers need the same environment variables.
"""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock


def build_environment(home):
    from rolecall.utils.cached_directory import get_cache_directory

    return os.environ | {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray finds its address by connecting to a public one
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_TMPDIR": str(home),
        "ROLECALL_CACHE": str(get_cache_directory()),
        "HF_HUB_OFFLINE": "1",
        "ORT_DISABLE_TELEMETRY": "1",
        "HOME": str(home),
    }


@contextmanager
def start_cluster():
    """Yield the cluster's address, its process id and the environment for a driver."""
    with tempfile.TemporaryDirectory() as home:  # pytest's temporary paths are too long for Ray's sockets
        variables = build_environment(home)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, __file__], env=variables, cwd=home, text=True, **pipes) as process:
            address = process.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield address, process.pid, variables


def main():
    assert os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
    assert Path.home() == Path(os.environ["RAY_TMPDIR"])

    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Ray asks cloud metadata about any TPU that it finds.
    node_options = {"node_ip_address": "127.0.0.1", "resources": {"TPU": 0}, "include_log_monitor": False}
    cluster = Cluster()
    try:
        # With the dashboard and usage reports off, Ray still starts this process, and it probes cloud metadata.
        with mock.patch.object(Node, "start_api_server"):
            cluster.add_node(num_cpus=0, include_dashboard=False, no_monitor=True, **node_options)
        for _ in range(2):
            cluster.add_node(num_cpus=1, memory=2 * 1024**3, **node_options)
        print(cluster.address, flush=True)
        sys.stdin.read()
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    main()
