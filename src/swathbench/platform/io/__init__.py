"""Writing files safely: the results folder's own, and those that a user asks for."""
