"""Training the whole autoencoder further, on the rating loss as well as its own."""

from collections.abc import Callable
from dataclasses import astuple, replace

import numpy as np
import torch
from scipy import sparse

from xmf_spark.text.sdae import Layer, Sdae
from xmf_spark.text.sdae_inputs import one_thread, word_inputs
from xmf_spark.text.sdae_training import encode_layer, layer_optimisers, with_blanks

# Larger steps let the first layer learn each user's training ratings by heart.
_STEP = 0.01


class SdaeTuner:
    """Holds a copy of the network. D keeps the centre and scale that it started with."""

    def __init__(self, sdae: Sdae, seed: int) -> None:
        self._start = sdae
        self._random = torch.Generator().manual_seed(seed)
        self._layers = [[torch.from_numpy(array) for array in astuple(one)] for one in sdae.layers]
        self._centre, self._scale = torch.tensor(sdae.centre), torch.tensor(sdae.scale)
        with one_thread():
            self._optimisers = [
                optimiser for layer in self._layers for optimiser in layer_optimisers(layer, _STEP)
            ]
            self._loss_weight = self._weight_of_own_loss()
        for layer in self._layers:
            for tensor in layer:
                tensor.requires_grad_(True)

    def step(
        self,
        word_counts: sparse.csr_array,
        gradient_at: Callable[[np.ndarray], np.ndarray],
        alpha: float,
    ) -> None:
        """One step down rating loss + alpha x reconstruction loss, both summed over the users.

        `gradient_at(D)` is the rating loss's gradient in these users' D.
        """
        with one_thread():
            inputs = word_inputs(word_counts, self._start.weighting, self._random.device)
            batch = inputs.rows(slice(None))
            codes = self._encode(torch.cat([batch, with_blanks(batch, self._random)]))
            clean, noisy = codes.split(inputs.count)
            text_factors = (clean - self._centre) * self._scale
            slope = torch.tensor(gradient_at(text_factors.detach().numpy()), dtype=torch.float32)
            own_loss = torch.nn.functional.mse_loss(self._decode(noisy), batch, reduction="sum")
            ((slope * text_factors).sum() + alpha * self._loss_weight * own_loss).backward()
            for optimiser in self._optimisers:
                optimiser.step()

    def sdae(self) -> Sdae:
        """The network as it is now. Later steps leave the result alone."""
        layers = (Layer(*(t.detach().numpy().copy() for t in layer)) for layer in self._layers)
        return replace(self._start, layers=tuple(layers))

    def _encode(self, batch: torch.Tensor) -> torch.Tensor:
        for layer in self._layers:
            batch = encode_layer(layer, batch)
        return batch

    def _decode(self, codes: torch.Tensor) -> torch.Tensor:
        # The decoders are linear, so multiplying them out first spares a product for every user.
        *_, weight, bias = self._layers[-1]
        for *_, lower_weight, lower_bias in reversed(self._layers[:-1]):
            weight, bias = weight @ lower_weight, bias @ lower_weight + lower_bias
        return torch.addmm(bias, codes, weight)

    def _weight_of_own_loss(self) -> float:
        """Makes it cost 1 to move a user's D by 1, as it does to miss a rating by one star.

        Alpha then means the same for any vocabulary and any network.
        """
        unit_moves = torch.diag(1 / self._scale)[self._scale > 0]
        changes = self._decode(self._centre + unit_moves) - self._decode(self._centre[None])
        return 1 / float(changes.square().sum(1).mean()) if changes.any() else 1.0
