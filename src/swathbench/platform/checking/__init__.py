"""The contract tests that `swathbench check` runs on a plugin, on small generated inputs."""
