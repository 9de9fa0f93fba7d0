"""The quickstart from start to exit, in a new results folder and then again. Memory is summed over its processes.

It then runs in this process, with a clock on counting operations, measuring memory and the timing pass.
"""

import time
from collections.abc import Callable
from typing import Any

from watching import in_new_folder, watch

import swathbench
from swathbench.platform.classification import classifiers, evaluation
from swathbench.platform.training import loop


def seconds_measuring() -> float:
    """Counts the whole set-up step, though only watching its memory is a cost of measuring."""
    spent = []

    def clocked(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start = time.perf_counter()
            result = function(*arguments)
            spent.append(time.perf_counter() - start)
            return result

        return call

    for module, name in ((classifiers, "count_operations"), (evaluation, "time_classifier"), (loop, "Stepper")):
        setattr(module, name, clocked(getattr(module, name)))
    with in_new_folder():
        swathbench.run("quickstart", {"epochs": 1}, in_process=True, quiet=True)
    return sum(spent)


if __name__ == "__main__":
    with in_new_folder():
        for label in ("first run", "second run"):
            seconds, memory = watch("-m", "swathbench", "run", "quickstart", with_children=True)
            print(f"{label:10} {seconds:5.1f} s, {max(memory):,.0f} MiB")
    print(f"measuring costs {seconds_measuring():.1f} s")
