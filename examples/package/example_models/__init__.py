"""Every module of this package is searched for plugins."""
