"""What each column of the factor tables holds.

    user   D   B   bias    1     newness     0 ...
    item   L   R    1     bias   selection   0 ...

So one product, `user · item`, is `D·L + B·R` plus both biases. D is the text factors, B the taste
factors, and [L, R] the item factors (the paper's I). Only bayes uses the next column, for users
without ratings. The zeros pad rows to whole SIMD registers.
"""

from dataclasses import dataclass

import numpy as np

from xmf_spark.kernels.simd import padded

# Small enough not to matter once solved, large enough to break the symmetry between columns.
STARTING_SPREAD = 0.1


@dataclass(frozen=True)
class Layout:
    text_dims: int
    taste_dims: int

    @property
    def rank(self) -> int:
        return self.text_dims + self.taste_dims

    @property
    def width(self) -> int:
        return padded(self.rank + 3)

    @property
    def text(self) -> slice:
        return slice(0, self.text_dims)

    @property
    def taste(self) -> slice:
        return slice(self.text_dims, self.rank)

    @property
    def factors(self) -> slice:
        return slice(0, self.rank)

    @property
    def user_bias(self) -> int:
        return self.rank

    @property
    def item_bias(self) -> int:
        return self.rank + 1

    @property
    def selection(self) -> int:
        return self.rank + 2

    @property
    def free_for_users(self) -> np.ndarray:
        return np.r_[self.taste, self.user_bias]

    @property
    def free_for_items(self) -> np.ndarray:
        return np.r_[self.text, self.taste, self.item_bias]

    @property
    def narrowed(self) -> Layout:
        """With as many of the taste columns as fit into the registers that two would need."""
        room = Layout(self.text_dims, 2).width - 3 - self.text_dims
        return Layout(self.text_dims, min(room, self.taste_dims))

    def widened(self, table: np.ndarray) -> np.ndarray:
        """A table of the narrowed layout in this one, with zeros for the added taste columns."""
        rank, wide = self.narrowed.rank, np.zeros((len(table), self.width), np.float32)
        wide[:, :rank] = table[:, :rank]
        wide[:, self.user_bias : self.selection] = table[:, rank : rank + 2]
        return wide

    def new_users(self, text_factors: np.ndarray) -> np.ndarray:
        users = np.zeros((len(text_factors), self.width), np.float32)
        users[:, self.text] = text_factors[:, self.text]
        users[:, self.item_bias] = 1
        return users

    def new_items(self, count: int, seed: int) -> np.ndarray:
        items = np.zeros((count, self.width), np.float32)
        draws = np.random.default_rng(seed).standard_normal((self.taste_dims, count), np.float32)
        items[:, self.taste] = STARTING_SPREAD * draws.T
        items[:, self.user_bias] = 1
        return items

    def diagonal(self, text: float, taste: float, bias: float = 0.0) -> np.ndarray:
        """A ridge penalty with one value for each block of columns."""
        values = np.zeros(self.width, np.float32)
        values[self.text], values[self.taste] = text, taste
        values[[self.user_bias, self.item_bias]] = bias
        return np.diag(values)
