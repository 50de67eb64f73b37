from scipy import sparse

from xmf_spark.distributed.blocks.matrix import regrouped, triples_of
from xmf_spark.models.remote import runs_of


def in_blocks(workers, matrix):
    """By way of two sources, whose entries are out of order."""
    triples = triples_of(matrix)
    halves = [[tuple(part[first::2][::-1] for part in triples)] for first in (0, 1)]
    return regrouped(workers, [half.copy for half in halves], matrix.shape)


def fetched(matrix):
    return sparse.vstack([run for _, run in runs_of(matrix)], format="csr")
