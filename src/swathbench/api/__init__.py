"""The Python interface. Each function is one command; all raise `InputError` for bad input."""

from swathbench.api.scenes import fetch, inspect, predict
from swathbench.api.studies import dry_run, export, list_names, report, results, run, show, status, winners

__all__ = [
    "dry_run",
    "export",
    "fetch",
    "inspect",
    "list_names",
    "predict",
    "report",
    "results",
    "run",
    "show",
    "status",
    "winners",
]
