"""The record in MLflow, and the reports that are rebuilt from it."""
