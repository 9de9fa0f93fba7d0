"""Built-in model plugins, one file a model."""
