"""Tables and figures, rebuilt from the stored runs."""
