"""`python -m swathbench`."""

from swathbench.cli import main

main()
