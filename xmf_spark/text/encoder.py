"""A trained encoder of any kind, ready to apply."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from xmf_spark.text.lexicon import Lexicon
from xmf_spark.text.sdae import Sdae
from xmf_spark.text.users import Bags
from xmf_spark.text.word_vectors import WordModel


@dataclass(frozen=True)
class Encoder:
    lexicon: Lexicon
    words: pa.StringArray
    """All that the model knows, in the vocabulary's rank order."""
    bag_size: int
    """The first so many of them make the bag of words."""
    model: Sdae | WordModel

    def encode_bags(self, bags: Bags) -> tuple[Bags, np.ndarray]:
        """From bags of all known words, to bags of the vocabulary and D."""
        kept = Bags(bags.user_ids, bags.post_counts, bags.word_counts[:, : self.bag_size])
        return kept, self.model.encode(bags.word_counts)
