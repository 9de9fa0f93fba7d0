"""The rules by which a command writes the files that a user names."""

from collections.abc import Collection
from pathlib import Path

from swathbench.platform.home import Home
from swathbench.platform.io.outputs import Outputs


def outputs_of(command: str, overwrite: bool, home: Home, reads: Collection[Path] = ()) -> Outputs:
    """Protects what the command `reads`, the store, and the inputs of its studies."""
    from swathbench.platform.results.protection import Protection

    return Outputs(command, overwrite, Protection(home, reads))
