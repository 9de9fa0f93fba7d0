"""Salient object detection: image sets, corruptions, test-time adaptation and the field's metrics."""
