"""What a stored encoder makes of posts, worked out without Spark."""

import numpy as np
import pyarrow.compute as pc

from xmf_spark.text.counting import count_words
from xmf_spark.text.users import Bags, UserText


def encode_posts(stored, posts):
    encoder = stored.load()
    blocks = count_words(posts.to_batches(), encoder.lexicon)
    parts = [block.bags.translated(block.words, encoder.words) for block in blocks]
    bags = Bags.stack([Bags.empty(len(encoder.words)), *parts]).added_up()
    bags, factors = encoder.encode_bags(bags.take(pc.sort_indices(bags.user_ids).to_numpy()))
    return UserText(bags.user_ids, factors, bags.post_counts, bags.word_counts.astype(np.float32))
