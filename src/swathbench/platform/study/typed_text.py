"""Keeps names and labels as they were typed. YAML would read `1.10` as 1.1, `007` as 7 and `2024-05-01` as a date."""

from collections.abc import Sequence

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from swathbench.platform.study.schema import ENTRY_LISTS

_TEXT, _NULL, _MERGE = (f"tag:yaml.org,2002:{kind}" for kind in ("str", "null", "merge"))
_OF_AN_ENTRY = ("name", "label", "from_run", "class_names")


def keep_text(node: Node, path: Sequence[str] = ()) -> Node:
    """Tags as text the scalars that name something. `path` has the keys that lead to the node, without list positions.

    Nodes are copied, since an alias may use the same one as a number elsewhere.
    """
    if isinstance(node, SequenceNode):
        return SequenceNode(node.tag, [keep_text(item, path) for item in node.value], node.start_mark, node.end_mark)
    if isinstance(node, MappingNode):
        pairs = []
        for key, value in node.value:
            below = path if key.tag == _MERGE else [*path, str(key.value)]
            names_something = path[-1:] in (["per_dataset"], ["rows"])
            pairs.append((_as_text(key) if names_something else key, keep_text(value, below)))
        return MappingNode(node.tag, pairs, node.start_mark, node.end_mark)
    return _as_text(node) if _is_a_name(list(path)) else node


def _is_a_name(path: list[str]) -> bool:
    if path == ["name"] or path[:2] in (["report", "rows"], ["report", "against"]):
        return True
    if not path or path[0] not in ENTRY_LISTS:
        return False
    within = path[2:] if path[1:2] == ["test_scene"] else path[1:]
    return not within or within[0] in _OF_AN_ENTRY or (within[0] == "only" and within[-1] != "seed")


def _as_text(node: Node) -> Node:
    if isinstance(node, ScalarNode) and node.tag not in (_NULL, _MERGE):
        return ScalarNode(_TEXT, node.value, node.start_mark, node.end_mark)
    return node
