"""No adaptation."""

from swathbench.platform.plugins import adapter
from swathbench.platform.saliency.adaptation import Adapter


@adapter("none", version=1)
class Unadapted(Adapter):
    """The model as it was trained. Every study runs it."""
