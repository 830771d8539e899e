"""Each Slurm task's entry point. Task 0 assigns the work; the others join its Ray cluster."""

import logging
import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from whatyear.cluster.local import run_locally
from whatyear.cluster.queue import MAX_ATTEMPTS
from whatyear.cluster.ray.cluster import joined_node, private_ray
from whatyear.cluster.ray.executor import run_on_ray
from whatyear.cluster.signals import exit_on_termination
from whatyear.cluster.slurm.claims import Claims
from whatyear.cluster.slurm.stages import Stage, load_stage, slurm_folder
from whatyear.core.errors import ClusterError
from whatyear.core.process import configure_own_process
from whatyear.jobs.io.files import publish
from whatyear.jobs.store.lease import is_held
from whatyear.jobs.store.run_folder import Store
from whatyear.jobs.store.wandb_writer import writing_from_job

_JOIN_SECONDS = 300


def attempt_name() -> str:
    return f"{os.environ['SLURM_JOB_ID']}.{os.environ.get('SLURM_RESTART_COUNT', '0')}"


def run_stage(root: Path, name: str, element: int) -> None:
    store = Store(root)
    while (stage := load_stage(root, name)).is_draft and is_held(store.lease):
        time.sleep(0.5)
    configure_own_process()
    store.log_event("began", stage=name)
    log = logging.getLogger("whatyear")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    # Replaces submitit's signal handlers: `requeue.py` decides on requeueing after srun ends.
    exit_on_termination(lambda: store.log_event("interrupted", job=attempt_name()))
    if stage.kind == "report":
        # Run as a CLI command, because `cluster` may not import `reports`.
        os.execv(sys.executable, [sys.executable, "-m", "whatyear.cli", "finish", str(root)])
    elif int(os.environ["SLURM_PROCID"]):
        _serve_as_ray_node(stage)
    else:
        _run_units(stage, element)


def _run_units(stage: Stage, element: int) -> None:
    store, claims = stage.store(), Claims(stage, element)
    plan = store.plan()
    groups = [replace(group, keys=claims.in_order(group.keys)) for group in stage.groups]
    groups = [group for group in groups if group.keys]
    try:
        if not groups:
            return
        with writing_from_job(Store(stage.root)):
            if stage.hardware.nodes == 1:
                claim = claims.claim if stage.kind == "array" else None
                run_locally(store, plan, groups, stage.hardware, smoke=stage.smoke, claim=claim)
                return
            with _job_ray_cluster(stage, max(group.workers for group in groups)):
                run_on_ray(store, plan, groups)
    finally:
        publish(_address_file(stage), b"")


def _address_file(stage: Stage) -> Path:
    """Holds the Ray head's address. Absent until the head is up, and emptied when work ends."""
    return slurm_folder(stage.root) / f"{attempt_name()}.address"


def _peer_file(stage: Stage) -> Path:
    """Holds a worker node's address, since sites may hide node addresses from `scontrol`."""
    return slurm_folder(stage.root) / f"{attempt_name()}.peer"


@contextmanager
def _job_ray_cluster(stage: Stage, workers: int) -> Iterator[None]:
    import ray

    nodes = stage.hardware.nodes
    deadline = time.monotonic() + _JOIN_SECONDS
    while not _peer_file(stage).exists():
        if time.monotonic() > deadline:
            raise ClusterError("no other node of the job has started")
        time.sleep(0.5)
    node_address = _address_towards(_peer_file(stage).read_text())
    with private_ray(-(-workers // nodes), stage.hardware.gpus_per_node, node_address) as address:
        publish(_address_file(stage), address.encode())
        while (joined := sum(node["Alive"] for node in ray.nodes())) < nodes:
            if time.monotonic() > deadline:
                raise ClusterError(f"only {joined} of {nodes} nodes reached {address}")
            time.sleep(0.5)
        yield


def _serve_as_ray_node(stage: Stage) -> None:
    """Run a Ray worker node until the head has finished, restarting the node if it dies."""

    def head() -> str | None:
        return _address_file(stage).read_text() if _address_file(stage).exists() else None

    # The head is the node that runs the batch script.
    node_address = _address_towards(os.environ["SLURM_LAUNCH_NODE_IPADDR"])
    publish(_peer_file(stage), node_address.encode())
    while (address := head()) is None:
        time.sleep(0.5)
    workers = -(-max(group.workers for group in stage.groups) // stage.hardware.nodes)
    for _ in range(MAX_ATTEMPTS if address else 0):
        with joined_node(address, workers, stage.hardware.gpus_per_node, node_address) as node:
            while head() and node.poll() is None:
                time.sleep(0.5)
        if not head():
            return
    if address:
        raise ClusterError(f"Ray died {MAX_ATTEMPTS} times on {os.environ['SLURMD_NODENAME']}")


def _address_towards(host: str) -> str:
    """This node's IP address on the network interface that routes to `host`."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as route:
        route.connect((host, 9))  # Picks a route and sends nothing.
        return str(route.getsockname()[0])
