"""The classification task: a label for each pixel of a scene."""
