"""The result protocol, and all that is written once against it."""
