"""The machines that a joined cluster has, or can grow to."""

import math
from collections.abc import Mapping
from pathlib import Path

from ruamel.yaml import YAML

from swathbench.platform.study.schema import Resources
from swathbench.tune.cluster import LAUNCHER_FILE
from swathbench.tune.resources import MOST_THREADS, Node

_UNKNOWN_LIMIT = 16


def cluster_nodes(asked: Resources) -> list[Node]:
    """Lists the nodes that are up, and the kinds that an autoscaler can start.

    Ray tells a driver nothing of those kinds. `ray up` leaves them in a file on the head. Under any other autoscaler,
    such as KubeRay's, whatever the study asks for is taken to be possible.
    """
    import ray
    from ray.autoscaler.v2.sdk import get_cluster_resource_state

    present = [_node(node["Resources"]) for node in ray.nodes() if node["Alive"]]
    if possible := _launcher_nodes(Path.home() / LAUNCHER_FILE):
        kinds = {(node.cpus, node.gpus) for node in possible}
        return possible + [node for node in present if (node.cpus, node.gpus) not in kinds]
    states = get_cluster_resource_state(ray.experimental.internal_kv.internal_kv_get_gcs_client()).node_states
    if any(state.instance_id for state in states):  # which only an autoscaler sets
        return [*present, Node(asked.cpus or MOST_THREADS, math.ceil(asked.gpus or 0), _UNKNOWN_LIMIT)]
    return present


def _launcher_nodes(file: Path) -> list[Node]:
    config = (YAML(typ="safe").load(file) if file.exists() else None) or {}
    most = config.get("max_workers", 0)
    kinds = config.get("available_node_types", {}).values()
    nodes = [_node(kind.get("resources", {}), min(most, kind.get("max_workers", most))) for kind in kinds]
    return [node for node in nodes if node.count and node.cpus]


def _node(resources: Mapping[str, float], count: int = 1) -> Node:
    return Node(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)), count)
