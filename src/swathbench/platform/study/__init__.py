"""From a study file to the list of runs that it asks for."""
