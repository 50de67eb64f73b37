"""A layer's inputs as dense batches, and threads that work on them without changing a bit.

torch's own threads would round sums differently for each number of cores. So every operation runs
on one thread, the batches are the same for any number, and results are added in their order.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import torch
from scipy import sparse

from xmf_spark.text.weighting import Weighting

Spread = Callable[..., Iterator[Any]]
"""Like `map`."""

ROWS_PER_PASS = 512
# Inputs with no more cells than this are made dense once. The paper's have 85 million.
_MOST_DENSE_CELLS = 100_000_000


@dataclass(frozen=True)
class Inputs:
    count: int
    width: int
    rows: Callable[[torch.Tensor | slice], torch.Tensor]
    """Its result must not be changed."""

    spread: Spread

    @staticmethod
    def of(dense: torch.Tensor, spread: Spread) -> Inputs:
        return Inputs(len(dense), dense.shape[1], dense.__getitem__, spread)

    @property
    def batches(self) -> list[slice]:
        starts = range(0, self.count, ROWS_PER_PASS)
        return [slice(start, min(start + ROWS_PER_PASS, self.count)) for start in starts]

    def first(self, count: int) -> Inputs:
        return replace(self, count=min(count, self.count))

    def map(self, work: Callable[[torch.Tensor], torch.Tensor]) -> Iterator[torch.Tensor]:
        return self.spread(lambda batch: work(self.rows(batch)), self.batches)

    def mean_of(self, total: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
        """`total` adds something up over a batch's rows."""
        return reduce(torch.Tensor.add_, self.map(total)) / self.count


@contextmanager
def one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def spreading(threads: int) -> Iterator[Spread]:
    with one_thread(), ThreadPoolExecutor(threads, "sdae", torch.set_num_threads, (1,)) as pool:
        yield pool.map


def word_inputs(
    word_counts: sparse.csr_array, weighting: Weighting, device: torch.device, spread: Spread = map
) -> Inputs:
    common = torch.tensor(weighting.common_direction, device=device)

    def dense(users: torch.Tensor | slice) -> torch.Tensor:
        chosen = users if isinstance(users, slice) else users.cpu().numpy()
        rows, overlaps = weighting.apply(word_counts[chosen])
        batch = torch.from_numpy(rows.toarray()).to(device)
        return batch.addr_(torch.from_numpy(overlaps).to(device), common, alpha=-1)

    inputs = Inputs(word_counts.shape[0], word_counts.shape[1], dense, spread)
    if inputs.count * inputs.width > _MOST_DENSE_CELLS:
        return inputs
    whole = common.new_empty(word_counts.shape)
    list(spread(lambda batch: whole[batch].copy_(dense(batch)), inputs.batches))
    return Inputs.of(whole, spread)
