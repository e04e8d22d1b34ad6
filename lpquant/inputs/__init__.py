"""A user's arguments, checked: the model, tau, constraints and penalties."""
