"""The coverage study: whether default intervals and tests hold their level."""
