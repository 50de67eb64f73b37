"""mf, cmfrec and LIBMF behind one call: from triplets in memory to a model that predicts."""

import ctypes
import io
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from cmfrec import CMF
from scipy.sparse import coo_matrix

from benchmarks.timing import THREADS
from xmf_spark.models.data import DomainData
from xmf_spark.models.layout import Layout
from xmf_spark.models.mf import mf
from xmf_spark.models.penalised import Recipe
from xmf_spark.models.penalties import Penalties
from xmf_spark.models.solver import Solver
from xmf_spark.models.sparse import from_entries

with redirect_stdout(io.StringIO()):
    from libmf import mf as libmf

# Up to here cmfrec is faster with Cholesky than with its conjugate gradients.
CMFREC_MOST_EXACT = 16

Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Triplets:
    users: np.ndarray
    items: np.ndarray
    ratings: np.ndarray
    shape: tuple[int, int]
    scale: tuple[float, float]

    def where(self, keep: np.ndarray) -> Triplets:
        kept = self.users[keep], self.items[keep], self.ratings[keep]
        return Triplets(*kept, self.shape, self.scale)

    def rmse(self, predict: Predictor) -> float:
        predictions = np.clip(predict(self.users, self.items), *self.scale)
        return float(np.sqrt(np.mean((predictions - self.ratings) ** 2, dtype=np.float64)))


def fit_ours(train: Triplets, rank: int, penalty: float, iterations: int) -> Predictor:
    ratings, count = (
        from_entries(train.users, train.items, train.ratings, train.shape),
        train.shape[0],
    )
    data = DomainData(ratings, train.scale, np.zeros((count, 0), np.float32), np.zeros(count, bool))
    recipe = Recipe(mf, Layout(0, rank), iterations, cold_start="zero", seed=0)
    with Solver(THREADS) as solver:
        return recipe.fit(data, Penalties(taste=penalty), solver)[0].predict


def fit_cmfrec(train: Triplets, rank: int, penalty: float, iterations: int) -> Predictor:
    model = CMF(
        k=rank,
        lambda_=np.array([Penalties().user_bias, Penalties().item_bias, *[penalty] * 4]),
        niter=iterations,
        use_float=True,
        use_cg=rank > CMFREC_MOST_EXACT,
        finalize_chol=False,
        precompute_for_predictions=False,
        nthreads=THREADS,
    )
    return model.fit(coo_matrix((train.ratings, (train.users, train.items)), train.shape)).predict


class _Problem(ctypes.Structure):
    _fields_ = (
        ("m", ctypes.c_int),
        ("n", ctypes.c_int),
        ("nnz", ctypes.c_longlong),
        ("R", ctypes.c_void_p),
    )


def fit_libmf(
    step: float, train: Triplets, rank: int, penalty: float, iterations: int
) -> Predictor:
    """Through its C interface: the wrapper's `fit` copies the ratings and never frees them."""
    nodes = np.rec.fromarrays([train.users, train.items, train.ratings], formats="i4,i4,f4")
    problem = _Problem(*train.shape, len(nodes), nodes.ctypes.data)
    options = libmf.MFParam(
        k=rank,
        nr_threads=THREADS,
        nr_bins=max(20, 2 * THREADS + 1),
        nr_iters=iterations,
        lambda_p2=penalty,
        lambda_q2=penalty,
        eta=step,
        quiet=True,
        copy_data=False,
    )
    libmf.mf.mf_train.restype = ctypes.POINTER(libmf.MFModel)
    pointer = libmf.mf.mf_train(ctypes.byref(problem), options)
    model, mean = pointer.contents, pointer.contents.b
    left = np.ctypeslib.as_array(model.P, (model.m, model.k)).copy()
    right = np.ctypeslib.as_array(model.Q, (model.n, model.k)).copy()
    libmf.mf.mf_destroy_model(ctypes.byref(pointer))
    return lambda users, items: np.nan_to_num(np.vecdot(left[users], right[items]), nan=mean)


def libmf_build() -> str:
    """Its package builds it without either, unless it is given the flags."""
    library = Path(libmf.compiled_src).read_bytes()
    marks = {"AVX": b"Dv8_f", "OpenMP": b"GOMP_parallel"}
    return ", ".join(name if mark in library else f"NO {name}" for name, mark in marks.items())
