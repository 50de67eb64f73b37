"""The optional packages that some encoders need."""

import shlex
import sys
from importlib.util import find_spec

from xmf_spark.errors import InputError

_GENSIM_ENCODERS = ("word2vec", "doc2vec")


def require_encoder_packages(encoder: str) -> None:
    """Raise InputError, with the install command, if this Python cannot train `encoder`."""
    if encoder in _GENSIM_ENCODERS and find_spec("gensim") is None:
        command = shlex.join([sys.executable, "-m", "xmf_spark.install_gensim"])
        raise InputError(
            f"The {encoder} encoder needs gensim, which is not installed. Run: {command}"
        )
