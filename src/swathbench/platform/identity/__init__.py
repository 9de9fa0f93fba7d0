"""Hashes of the code, values and files that decide a run's result."""
