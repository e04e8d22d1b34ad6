"""Fits with absorbed effects, and the remedies for their bias in short panels."""
