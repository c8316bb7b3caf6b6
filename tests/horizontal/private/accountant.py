"""Two accountants that share nothing with Opacus: they integrate the noise's densities on a grid."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp
from scipy.stats import norm

_STEP, _SIZE = 2e-4, 1 << 19


def _densities(charge, reach):
    """The logs of a sum's chances without the row and with it."""
    noise, rate = charge["noise_multiplier"], charge["sample_rate"]
    points, width = np.linspace(-12 * noise, 12 * noise + reach, 200_001, retstep=True)
    without, drawn = (norm.logpdf(points, mean, noise) + np.log(width) for mean in (0, 1))
    return without, logsumexp([without, drawn], axis=0, b=[[1 - rate], [rate]])


def renyi_epsilon(charges, order, delta):
    total = 0.0
    for charge in charges:
        without, with_it = _densities(charge, order)
        total += charge["steps"] * logsumexp(order * with_it + (1 - order) * without) / (order - 1)
    return total + np.log1p(-1 / order) - np.log(delta * order) / (order - 1)


def exact_epsilon(charges, delta):
    """From the distribution of the privacy loss, for the worse of adding and removing a row."""
    losses, found = np.fft.fftfreq(_SIZE, 1 / (_SIZE * _STEP)), []
    for turn in (1, -1):
        spectrum = 1.0
        for charge in charges:
            other, own = _densities(charge, 1)[::turn]
            cells, part = np.divmod((own - other) / _STEP, 1)
            chances = sum(
                np.bincount((cells.astype(int) + up) % _SIZE, np.exp(own) * share, _SIZE)
                for up, share in ((0, 1 - part), (1, part))
            )
            spectrum = spectrum * np.fft.rfft(chances) ** charge["steps"]
        chances = np.fft.irfft(spectrum)[losses > 0]

        def excess(epsilon, chances=chances):
            return chances @ (-np.expm1(epsilon - losses[losses > 0])).clip(0) - delta

        found.append(brentq(excess, 0, 40, xtol=1e-4))
    return max(found)
