"""The statistics-only control that meets the images just as an adapter does."""

from collections.abc import Mapping
from typing import Any

CONTROL, CONTROL_WITH_VIEWS = "bn-stats", "bn-stats-views"
PROTOCOL_OPTIONS = ("mode", "batch_size", "views")


def protocol_of(options: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The mode, batch size and views among an adapter's options, without those that have no effect."""
    protocol = {name: options[prefix + name] for name in PROTOCOL_OPTIONS if prefix + name in options}
    if protocol.get("mode") == "episodic":
        protocol.pop("batch_size", None)
    if protocol.get("views") == 1:
        del protocol["views"]
    return protocol
