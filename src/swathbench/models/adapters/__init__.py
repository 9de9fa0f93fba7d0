"""Built-in test-time methods, one file each."""
