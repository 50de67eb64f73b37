"""A stacked denoising autoencoder as it is usually written: dense batches of 64, and Adam."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import nn

BATCH, NOISE = 64, 0.2


@dataclass
class Pair:
    encoder: nn.Linear
    decoder: nn.Linear

    @staticmethod
    def of(inputs: int, width: int) -> Pair:
        return Pair(nn.Linear(inputs, width), nn.Linear(width, inputs))


def encoded(stack: Iterable[Pair], rows: torch.Tensor) -> torch.Tensor:
    for pair in stack:
        rows = pair.encoder(rows).tanh()
    return rows


def rebuilt(stack: Sequence[Pair], rows: torch.Tensor) -> torch.Tensor:
    rows = encoded(stack, rows)
    for pair in reversed(stack):
        rows = pair.decoder(rows)
    return rows


class Trainer:
    """Trains `stack` as one network, and keeps the time that it took."""

    def __init__(self, stack: Sequence[Pair], inputs: torch.Tensor, rate: float) -> None:
        self.stack, self.seconds, self._inputs = stack, 0.0, inputs
        layers = [layer for pair in stack for layer in (pair.encoder, pair.decoder)]
        self._adam = torch.optim.Adam(nn.ModuleList(layers).parameters(), rate)

    def epoch(self) -> None:
        started = time.perf_counter()
        for users in torch.randperm(len(self._inputs)).split(BATCH):
            batch = self._inputs[users]
            errors = rebuilt(self.stack, nn.functional.dropout(batch, NOISE)) - batch
            self._adam.zero_grad()
            errors.square().sum(1).mean().backward()
            self._adam.step()
        self.seconds += time.perf_counter() - started


def epoch_seconds(inputs: torch.Tensor, widths: Sequence[int]) -> float:
    """For one epoch of each layer in turn."""
    seconds = 0.0
    for width in widths:
        trainer = Trainer([Pair.of(inputs.shape[1], width)], inputs, 1e-3)
        trainer.epoch()
        seconds += trainer.seconds
        with torch.no_grad():
            inputs = encoded(trainer.stack, inputs)
    return seconds
