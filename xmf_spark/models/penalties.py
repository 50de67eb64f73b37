"""The penalties of a model, and the search for those that predict held-out ratings best."""

from collections.abc import Callable
from dataclasses import dataclass, replace

LOWEST, HIGHEST = 2.0**-8, 2.0**20
# Relative changes of the error that are smaller than this are rounding, not evidence.
TIE = 1e-5


@dataclass(frozen=True)
class Penalties:
    """The weights in a loss, for ratings in standard deviations. The search starts here."""

    user_bias: float = 4.0
    item_bias: float = 4.0
    taste: float = 8.0
    text: float = 256.0
    reviews: float = 2.0**-4
    """HFT's μ: the weight of the reviews' likelihood."""

    links: float = 2.0**-5
    """TrustMF's λ_T: the weight of a follow link beside a rating."""

    centre: float = 1.0
    """Where TrustMF's ridge pulls the first taste column of users and items."""


def descend(
    error_at: Callable[[Penalties], float], start: Penalties, name: str, factor: float
) -> Penalties:
    """Multiply or divide one penalty by `factor` for as long as the error falls."""
    best = start
    for step in (factor, 1 / factor):
        value = getattr(start, name)
        while LOWEST <= (value := value * step) <= HIGHEST:
            trial = replace(start, **{name: value})
            change = error_at(trial) / max(error_at(best), 1e-12) - 1
            if change < -TIE:
                best = trial
            # A penalty that switches its block off is on a plateau, whose edge lies lower down.
            elif change > TIE or step > 1:
                break
        if best != start:
            break
    return best
