"""What every model and dataset shares. Nothing here knows a particular model or dataset, or Ray."""
