"""Start and stop a private Ray cluster: authenticated, with no dashboard and no telemetry."""

import logging
import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from ipaddress import ip_address
from typing import Any

from whatyear.cluster.ray.internals import RAY_START, head_options, head_without_dashboard
from whatyear.cluster.ray.janitor import SCRATCH_VARIABLE, cleaned_up_scratch
from whatyear.core.errors import InputError, first_line
from whatyear.core.process import keeping_random_state, temporary_environment
from whatyear.jobs.planning.sizing import Hardware, cpu_count, local_hardware

_LOOPBACK = "127.0.0.1"
# Despite its name, this variable set to 0 makes Ray listen on loopback only, on Linux too.
_MULTI_NODE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
# Only units and results pass through the object store, so use about Ray's minimum size.
_OBJECT_STORE_BYTES = 80 * 2**20
_PROBE_SECONDS = 120


@cache
def _auth_token() -> str:
    """Ray reads its token once per process, so a second cluster must get the same one."""
    return secrets.token_hex(32)


def _environment(node_address: str) -> dict[str, str]:
    return {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _auth_token(),
        # Stops Ray's process titles from overwriting the environment, which janitor.py reads.
        "SPT_NOENV": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
        # By default Ray lowers its workers' CPU priority.
        "RAY_worker_niceness": "0",
        "RAY_enable_metrics_collection": "0",
        _MULTI_NODE: str(int(not ip_address(node_address).is_loopback)),
    }


@contextmanager
def private_ray(workers: int, gpus: int, node_address: str = _LOOPBACK) -> Iterator[str]:
    """Start a Ray head node that ends with this process, even on SIGKILL. Yields its address."""
    with temporary_environment(**_environment(node_address)), cleaned_up_scratch() as scratch:
        multi_node = os.environ[_MULTI_NODE] == "1"
        with head_without_dashboard(multi_node=multi_node), _connection() as connect:
            os.environ[SCRATCH_VARIABLE] = scratch
            address = connect(
                address="local",
                num_cpus=max(workers, cpu_count()),
                num_gpus=gpus,
                object_store_memory=_OBJECT_STORE_BYTES,
                include_dashboard=False,
                **head_options(node_address, scratch),
            )
            del os.environ[SCRATCH_VARIABLE]
            yield address


@contextmanager
def _connection() -> Iterator[Callable[..., str]]:
    """Yield a `ray.init` wrapper that restores this process's SIGTERM and exception handlers."""
    import ray

    on_termination, on_exception = signal.getsignal(signal.SIGTERM), sys.excepthook

    def connect(**options: Any) -> str:
        ray.init(configure_logging=False, **options)
        sys.excepthook = on_exception
        if signal.getsignal(signal.SIGTERM) != on_termination:
            signal.signal(signal.SIGTERM, on_termination)
        return str(ray.get_runtime_context().gcs_address)

    logger = logging.getLogger("ray")
    level = logger.level
    logger.setLevel(logging.ERROR)
    with keeping_random_state():
        try:
            yield connect
        finally:
            ray.shutdown()
            logger.setLevel(level)


@contextmanager
def joined_node(
    head: str, workers: int, gpus: int, node_address: str
) -> Iterator[subprocess.Popen[bytes]]:
    """Join a private cluster as a worker node, on free ports, since jobs may share a host."""
    ports = ("min-worker", "max-worker", "dashboard-agent-listen")
    command = [
        *(*RAY_START, "--block", f"--address={head}"),
        f"--node-ip-address={node_address}",
        f"--num-cpus={max(workers, cpu_count())}",
        f"--num-gpus={gpus}",
        f"--object-store-memory={_OBJECT_STORE_BYTES}",
        *(f"--{name}-port=0" for name in ports),
    ]
    environment = os.environ | _environment(node_address) | {_MULTI_NODE: "1"}
    with (
        cleaned_up_scratch() as scratch,
        subprocess.Popen(
            # The default is the head's temporary folder, which nothing cleans on this host.
            [*command, f"--temp-dir={scratch}"],
            env=environment | {SCRATCH_VARIABLE: scratch},
            stdout=subprocess.DEVNULL,
        ) as node,
    ):
        try:
            yield node
        finally:
            node.kill()  # On SIGTERM, Ray would spend 30 seconds draining the node.


@contextmanager
def attached_ray(address: str) -> Iterator[Hardware]:
    """Connect to an existing Ray cluster, which is left running. Yields its hardware."""
    import ray

    with temporary_environment(), _connection() as connect:
        try:
            connect(address=address)
        except (OSError, ValueError, ray.exceptions.RayError) as error:
            raise InputError(f"cannot attach to Ray at {address}: {first_line(error)}") from error
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if gpus := [int(node["GPU"]) for node in nodes if node.get("GPU")]:
            probe = ray.remote(num_gpus=1)(local_hardware).remote()
            if not ray.wait([probe], timeout=_PROBE_SECONDS)[0]:
                raise InputError(f"Ray at {address} had no GPU free for {_PROBE_SECONDS} seconds")
            yield Hardware(len(gpus), min(gpus), ray.get(probe).gpu_bytes)
        else:
            yield Hardware(len(nodes))
