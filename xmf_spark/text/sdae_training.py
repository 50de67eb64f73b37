"""Training the autoencoder, one layer at a time."""

import math
from collections.abc import Iterable
from functools import partial

import torch
from scipy import sparse
from torch.optim.adam import adam

from xmf_spark.settings.text import TextSettings
from xmf_spark.text.device import select_device
from xmf_spark.text.sdae import Layer, Sdae
from xmf_spark.text.sdae_inputs import ROWS_PER_PASS, Inputs, spreading, word_inputs
from xmf_spark.text.standardising import centre_and_scale
from xmf_spark.text.weighting import fit_weighting

# A fifth of a layer's inputs is blanked in training: this many in 256.
_BLANK_LOTS = 51
# Each step moves a weight by about this share of the weights' starting size.
_STEP = 0.01
# The spread of the strongest unit at the start: mostly within tanh's straight part.
_STARTING_SPREAD = 0.3
# The share of the users in each power iteration. The first ones only find the rough direction.
POWER_SHARES = (0.25, 0.5, 1, 1)
_LEAST_USERS_PER_DIRECTION = 8
SPARE_DIRECTIONS = 16
# A step's gradient is added up from pieces of this many users, which threads can share.
_PIECE = 128
# What all further threads may hold together.
_THREADS_CELLS = 100_000_000
# A direction with a smaller share of the variance is rounding error.
_NEGLIGIBLE = 1e-5


def train_sdae(
    word_counts: sparse.csr_array,
    settings: TextSettings,
    seed: int,
    threads: int = 1,
    gpu_address: str | None = None,
) -> Sdae:
    """Fit to users x words counts, in which every user has a word."""
    device = select_device(settings.device, gpu_address)
    weighting = fit_weighting(word_counts)
    # A thread holds a dense batch, and the gradients of the first layer's two matrices.
    cells = word_counts.shape[1] * (ROWS_PER_PASS + 2 * max(settings.sdae_layers, default=0))
    with spreading(min(threads, 1 + _THREADS_CELLS // cells)) as spread:
        inputs = word_inputs(word_counts, weighting, device, spread)
        layers, codes = train_layers(inputs, settings, torch.Generator(device).manual_seed(seed))
    return Sdae(weighting, layers, *centre_and_scale(codes.cpu().numpy()))


def train_layers(
    inputs: Inputs, settings: TextSettings, random: torch.Generator
) -> tuple[tuple[Layer, ...], torch.Tensor]:
    """The layers, and what the last makes of the inputs."""
    layers = []
    for width in (*settings.sdae_layers, settings.text_dims):
        parameters = _starting_point(inputs, max(width, settings.text_dims), random)
        _denoise(parameters, inputs, settings, random)
        layers.append(Layer(*(tensor.cpu().numpy() for tensor in parameters)))
        codes = torch.cat(list(inputs.map(partial(encode_layer, parameters))))
        inputs = Inputs.of(codes, inputs.spread)
    return tuple(layers), codes


def _starting_point(inputs: Inputs, width: int, random: torch.Generator) -> list[torch.Tensor]:
    """Weight, bias, decoder weight and decoder bias, set to the inputs' principal directions.

    That is the best linear autoencoder. From random weights, narrow layers need many more epochs
    to find the main variation.
    """
    mean = inputs.mean_of(partial(torch.sum, dim=0))
    size = (inputs.width, min(inputs.width, inputs.count, width + SPARE_DIRECTIONS))

    def image_of(basis: torch.Tensor, share: float) -> torch.Tensor:
        # Centring one side is enough, and the narrow one is cheap.
        centre = mean @ basis
        some = inputs.first(max(int(share * inputs.count), _LEAST_USERS_PER_DIRECTION * size[1]))
        return some.mean_of(lambda batch: batch.T @ (batch @ basis - centre))

    image = torch.randn(size, generator=random, device=random.device)
    for share in POWER_SHARES:
        image = image_of(torch.linalg.qr(image).Q, share)
    directions, variances, _ = torch.linalg.svd(image, full_matrices=False)

    # Units for which the data has no direction stay at zero.
    found = min(width, int((variances > _NEGLIGIBLE * variances[0].clamp(_NEGLIGIBLE)).sum()))
    weight = image.new_zeros(inputs.width, width)
    weight[:, :found] = directions[:, :found]
    gain = _STARTING_SPREAD / variances[0].sqrt().clamp(_NEGLIGIBLE)
    return [weight * gain, -(mean @ weight) * gain, weight.T.contiguous() / gain, mean]


def encode_layer(parameters: list[torch.Tensor], batch: torch.Tensor) -> torch.Tensor:
    weight, bias, _, _ = parameters
    return torch.addmm(bias, batch, weight).tanh()


def _denoise(
    parameters: list[torch.Tensor], inputs: Inputs, settings: TextSettings, random: torch.Generator
) -> None:
    """Move `parameters`, in place, to rebuild the inputs from copies with blanks in them."""
    weight, _, decoder_weight, decoder_bias = parameters
    if not weight.any():
        return

    def gradients(users: torch.Tensor, blanks: torch.Generator) -> tuple[torch.Tensor, ...]:
        batch = inputs.rows(users)
        codes = encode_layer(parameters, with_blanks(batch, blanks))
        rebuilt = torch.addmm(decoder_bias, codes, decoder_weight)
        # For a GPU, torch would hand this to a thread of its own, which warns when it starts.
        with torch.autograd.set_multithreading_enabled(False):
            # The errors are the slope of half their squares, whose sum is not needed.
            return torch.autograd.grad(rebuilt, parameters, rebuilt.detach().sub_(batch))

    # Each piece of a step has draws of its own, so that it does not matter which goes first.
    pieces = math.ceil(settings.sdae_batch / _PIECE)
    seeds = torch.randint(2**62, [pieces], generator=random, device=random.device).tolist()
    streams = [torch.Generator(random.device).manual_seed(seed) for seed in seeds]
    optimisers = layer_optimisers(parameters, _STEP)
    for tensor in parameters:
        tensor.requires_grad_(True)
    for _ in range(settings.sdae_epochs):
        order = torch.randperm(inputs.count, generator=random, device=random.device)
        for users in order.split(settings.sdae_batch):
            _add_gradients(parameters, inputs.spread(gradients, users.split(_PIECE), streams))
            for optimiser in optimisers:
                optimiser.step()
    for tensor in parameters:
        tensor.requires_grad_(False)


def _add_gradients(
    parameters: list[torch.Tensor], pieces: Iterable[Iterable[torch.Tensor]]
) -> None:
    for piece in pieces:
        for tensor, part in zip(parameters, piece, strict=True):
            tensor.grad = part if tensor.grad is None else tensor.grad.add_(part)


def with_blanks(batch: torch.Tensor, random: torch.Generator) -> torch.Tensor:
    # A byte for each cell is fine enough, and a draw gives eight.
    draws = torch.empty(batch.numel() // 8 + 1, dtype=torch.int64, device=random.device)
    lots = draws.random_(-(2**63), None, generator=random).view(torch.uint8)[: batch.numel()]
    kept = lots.view(batch.shape).ge_(_BLANK_LOTS).float()
    return kept.mul_(batch).mul_(256 / (256 - _BLANK_LOTS))


def layer_optimisers(parameters: list[torch.Tensor], step: float) -> list[Adam]:
    """Optimisers that move each of a layer's weights by about `step` times their usual size."""
    weight, _, decoder_weight, _ = parameters
    encoder_size, decoder_size = (float(w.square().mean().sqrt()) for w in (weight, decoder_weight))
    return [
        Adam(parameters[:1], step * encoder_size),
        Adam(parameters[1:2], step * _STARTING_SPREAD / 10),
        Adam(parameters[2:], step * decoder_size),
    ]


class Adam:
    """torch's fused Adam without `torch.optim.Adam`, which spends seconds importing a compiler."""

    def __init__(self, tensors: list[torch.Tensor], rate: float) -> None:
        self.tensors = tensors
        self.rate = rate
        self.means = [torch.zeros_like(tensor) for tensor in tensors]
        self.squares = [torch.zeros_like(tensor) for tensor in tensors]
        self.steps = [tensor.new_zeros(()) for tensor in tensors]

    @torch.no_grad()
    def step(self) -> None:
        gradients = [tensor.grad for tensor in self.tensors if tensor.grad is not None]
        adam(
            self.tensors,
            gradients,
            self.means,
            self.squares,
            [],
            self.steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
        for tensor in self.tensors:
            tensor.grad = None
