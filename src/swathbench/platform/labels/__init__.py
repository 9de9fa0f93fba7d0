"""Label files of every kind, as class codes on an image's grid."""

from swathbench.platform.labels.classes import Labels
from swathbench.platform.labels.reading import LabelOptions, label_shape, read_labels

__all__ = ["LabelOptions", "Labels", "label_shape", "read_labels"]
