"""Training the default SDAE, against plain torch trained to the same held-out loss.

The loss is the squared error of rebuilding held-out users through the whole stack, from copies
with blanks. The peer has the same layers and inputs, and all cores. It is tried both a layer at a
time and as one network, at several learning rates, and only its quickest try counts. Both start
from the same dense inputs, and checking the peer's loss is not timed.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from scipy import sparse

from benchmarks.speed.commands import first_files, run_job, stored_counts
from benchmarks.speed.plain_torch import Pair, Trainer, encoded, rebuilt
from benchmarks.timing import THREADS, race
from xmf_spark.settings.text import TextSettings
from xmf_spark.text.sdae import Layer
from xmf_spark.text.sdae_inputs import Inputs, one_thread, spreading, word_inputs
from xmf_spark.text.sdae_training import (
    POWER_SHARES,
    SPARE_DIRECTIONS,
    train_layers,
    train_sdae,
    with_blanks,
)
from xmf_spark.text.weighting import Weighting

SETTINGS = TextSettings()
WIDTHS = (*SETTINGS.sdae_layers, SETTINGS.text_dims)
RATES = (3e-3, 1e-2, 1e-3)
HELD_OUT = 1024
# A loss this close to ours counts as the same.
MARGIN = 1.005
# A try is given up after this many times our seconds.
PATIENCE = 10
UPPER_EPOCHS = 20
GEMM_SIZE = 2048

Reached = Callable[[Sequence[Pair]], bool]


def dense(counts: sparse.csr_array, weighting: Weighting) -> torch.Tensor:
    return word_inputs(counts, weighting, torch.device("cpu")).rows(slice(None))


def compare(counts: sparse.csr_array, repeats: int) -> None:
    users = np.random.default_rng(0).permutation(counts.shape[0])
    held_out, training = np.split(users, [min(HELD_OUT, len(users) // 5)])
    sample = counts[training[: SETTINGS.sdae_sample]]
    sdae = train_sdae(sample, SETTINGS, 0, THREADS)
    inputs, wanted = (dense(part, sdae.weighting) for part in (sample, counts[held_out]))

    def layers_alone() -> None:
        with spreading(THREADS) as spread:
            train_layers(Inputs.of(inputs, spread), SETTINGS, torch.Generator().manual_seed(0))

    runs = {"layers": layers_alone, "whole": partial(train_sdae, sample, SETTINGS, 0, THREADS)}
    seconds, whole = (own.seconds for own in race(runs, repeats, warm_up={}).values())
    blanked = with_blanks(wanted, torch.Generator().manual_seed(0))

    @torch.no_grad()
    def loss(stack: Sequence[Pair]) -> float:
        spread = (wanted - inputs.mean(0)).square().sum()
        return float((rebuilt(stack, blanked) - wanted).square().sum() / spread)

    ours = loss([as_pair(layer) for layer in sdae.layers])
    print(f"SDAE on {len(inputs):,} users, to a held-out loss of {ours:.4f} of their variance")
    print(f"  {'ours':<40}{seconds:7.2f} s, and {whole:.2f} s from word counts")
    for name, train in {"a layer at a time": by_layers, "as one network": as_one}.items():
        limit, best = PATIENCE * seconds, None
        for rate in RATES:
            torch.manual_seed(0)
            took = train(inputs, rate, lambda stack: loss(stack) <= MARGIN * ours, limit)
            if took < limit:
                limit, best = took, rate
        outcome = f"{limit / seconds:.1f}x" + (f", rate {best}" if best else ", and not reached")
        print(f"  {'plain torch, ' + name:<40}{limit:7.2f} s  {outcome}", flush=True)
    rate = first_layer_flops(*inputs.shape) / seconds / THREADS
    print(f"  a core does {rate / 1e9:.0f} GFLOP/s, and {gemm_rate() / 1e9:.0f} in a large product")


def as_one(inputs: torch.Tensor, rate: float, reached: Reached, limit: float) -> float:
    stack = [Pair.of(*shape) for shape in pairwise([inputs.shape[1], *WIDTHS])]
    trainer = Trainer(stack, inputs, rate)
    while trainer.seconds < limit:
        trainer.epoch()
        if reached(stack):
            return trainer.seconds
    return math.inf


def by_layers(inputs: torch.Tensor, rate: float, reached: Reached, limit: float) -> float:
    """The upper layers are tried on the first as it improves. Failed tries are not counted."""
    first = Trainer([Pair.of(inputs.shape[1], WIDTHS[0])], inputs, rate)
    tried_at = 0.0
    while first.seconds < limit:
        first.epoch()
        if first.seconds < 1.5 * tried_at or not reached(first.stack):
            continue
        stack, tried_at, seconds = list(first.stack), first.seconds, first.seconds
        for width in WIDTHS[1:]:
            with torch.no_grad():
                codes = encoded(stack, inputs)
            stack.append(Pair.of(codes.shape[1], width))
            upper = Trainer(stack[-1:], codes, rate)
            for _ in range(UPPER_EPOCHS):
                upper.epoch()
                if len(stack) == len(WIDTHS) and reached(stack):
                    return seconds + upper.seconds
            seconds += upper.seconds
    return math.inf


def as_pair(layer: Layer) -> Pair:
    pair = Pair.of(*layer.weight.shape)
    arrays = (layer.weight, layer.bias), (layer.decoder_weight, layer.decoder_bias)
    for linear, (weight, bias) in zip((pair.encoder, pair.decoder), arrays, strict=True):
        linear.load_state_dict({"weight": torch.tensor(weight.T), "bias": torch.tensor(bias)})
    return pair


def first_layer_flops(users: int, words: int) -> float:
    """Five products in a step, and two in each power iteration, which are wider."""
    start = 2 * sum(POWER_SHARES) * (WIDTHS[0] + SPARE_DIRECTIONS)
    return 2 * users * words * (5 * SETTINGS.sdae_epochs * WIDTHS[0] + start)


def gemm_rate() -> float:
    """Of torch on one core, in float32."""
    square, seconds = torch.randn(GEMM_SIZE, GEMM_SIZE), math.inf
    with one_thread():
        for product in [partial(torch.mm, square, square)] * 3:
            started = time.perf_counter()
            product()
            seconds = min(seconds, time.perf_counter() - started)
    return 2 * GEMM_SIZE**3 / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the output of `xmf sample`")
    parser.add_argument("--share", type=float, default=0.45, help="of the posts")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        posts = first_files(options.data / "posts", options.share, folder / "posts")
        run_job(folder, "embed", posts=posts)
        compare(stored_counts(folder), options.repeats)


if __name__ == "__main__":
    main()
