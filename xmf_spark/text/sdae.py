"""A trained stacked denoising autoencoder, and how it turns word counts into D."""

from dataclasses import asdict, dataclass, fields

import numpy as np
from scipy import sparse

from xmf_spark.text.weighting import Weighting


@dataclass(frozen=True)
class Layer:
    """`code = tanh(x @ weight + bias)`, and `x ≈ code @ decoder_weight + decoder_bias`."""

    weight: np.ndarray
    bias: np.ndarray
    decoder_weight: np.ndarray
    decoder_bias: np.ndarray


@dataclass(frozen=True)
class Sdae:
    weighting: Weighting
    layers: tuple[Layer, ...]
    centre: np.ndarray
    scale: np.ndarray

    def encode(self, word_counts: sparse.csr_array) -> np.ndarray:
        """D for each row. A row's result does not depend, to the last bit, on the other rows."""
        return (_top_codes(self.weighting, self.layers, word_counts) - self.centre) * self.scale

    def to_tensors(self) -> dict[str, np.ndarray]:
        tensors = {"centre": self.centre, "scale": self.scale, **asdict(self.weighting)}
        for depth, layer in enumerate(self.layers):
            tensors |= {f"layers.{depth}.{name}": array for name, array in asdict(layer).items()}
        return {name: np.ascontiguousarray(array) for name, array in tensors.items()}

    @staticmethod
    def from_tensors(tensors: dict[str, np.ndarray]) -> Sdae:
        layers = tuple(
            Layer(*(tensors[f"layers.{depth}.{field.name}"] for field in fields(Layer)))
            for depth in range(sum(name.endswith(".weight") for name in tensors))
        )
        weighting = Weighting(*(tensors[field.name] for field in fields(Weighting)))
        return Sdae(weighting, layers, tensors["centre"], tensors["scale"])


def _top_codes(
    weighting: Weighting, layers: tuple[Layer, ...], word_counts: sparse.csr_array
) -> np.ndarray:
    """The last layer's output.

    Every product is SciPy's sparse one, which adds up each row alone and in order. BLAS, under
    torch or NumPy, rounds differently with the size of the batch and a row's place in it.
    """
    first, *rest = layers
    rows, overlaps = weighting.apply(word_counts)
    common = sparse.csr_array(weighting.common_direction[None]) @ first.weight
    codes = np.tanh(rows @ first.weight - overlaps[:, None] * common + first.bias)
    for layer in rest:
        codes = np.tanh(sparse.csr_array(codes) @ layer.weight + layer.bias)
    return codes
