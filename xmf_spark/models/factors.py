"""What every model comes down to once it is fitted: two tables whose products are ratings."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit

from xmf_spark.kernels.products import pair_products

Link = Literal["linear", "sigmoid"]


@dataclass(frozen=True)
class Factors:
    """Each table ends with one more row, which stands for any user or item that is unknown."""

    users: np.ndarray
    items: np.ndarray
    offset: float
    unit: float
    scale: tuple[float, float]
    link: Link = "linear"

    def as_ratings(self, products: np.ndarray) -> np.ndarray:
        """Products in the ratings' units, not yet held to the scale."""
        exact = products.astype(np.float64)
        return self.offset + self.unit * (expit(exact) if self.link == "sigmoid" else exact)

    def products(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return pair_products(self.users, users, self.items, items)

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.clip(self.as_ratings(self.products(users, items)), *self.scale)
