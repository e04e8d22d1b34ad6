"""How far to look on either side of tau when estimating the density of the response there."""

import math
from statistics import NormalDist

BANDWIDTHS = {"hall-sheather": "Hall-Sheather", "bofinger": "Bofinger"}
_NORMAL = NormalDist()


def bandwidth(tau: float, n: int, rule: str = "hall-sheather") -> float:
    """The bandwidth h, in units of tau. As in R, it does not depend on the confidence level.

    Examples
    --------
    >>> round(bandwidth(0.5, 235), 10)
    0.1574393314
    """
    z = _NORMAL.inv_cdf(tau)
    density = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    shape = density**2 / (2 * z * z + 1)
    if rule == "bofinger":
        return (4.5 * shape**2 / n) ** (1 / 5)
    return (1.5 * _NORMAL.inv_cdf(0.975) ** 2 * shape / n) ** (1 / 3)


def inner_bandwidth(tau: float, n: int, rule: str = "hall-sheather") -> float:
    """The bandwidth, halved until tau ± h lies inside (0, 1)."""
    h = bandwidth(tau, n, rule)
    while tau - h <= 0 or tau + h >= 1:
        h /= 2
    return h
