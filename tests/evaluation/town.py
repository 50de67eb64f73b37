"""A small town whose posts give away which of two tastes each person has."""

import numpy as np
import pandas as pd
import pyarrow as pa

from xmf_spark.models.domain import Domain
from xmf_spark.models.ids import IndexedRatings
from xmf_spark.text.users import UserText

HOSTILE_TITLE = '=HYPERLINK("x")</td><script>alert(1)</script>\\input{secret} 100% 肖申克的救赎'
KIND_WORDS = ["sunshine", "garden", "picnic", "puppy", "festival", "快乐"]
HARSH_WORDS = ["thunder", "traffic", "deadline", "invoice", "headache", "失望"]


def ratings(users=120, items=30, each=10, seed=0, domain="film"):
    random = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), each)
    item = np.concatenate([random.permutation(items)[:each] for _ in range(users)])
    taste = np.where(user % 2, 1, -1) * (0.3 + np.cos(item))
    stars = 3 + taste + 0.4 * np.sin(item) + random.normal(0, 0.5, len(user))
    return pd.DataFrame(
        {
            "domain": domain,
            "user_id": [f"u{number:03}" for number in user],
            "item_id": [f"i{number:02}" for number in item],
            "rating": np.clip(np.round(stars), 1, 5),
        }
    )


def posts(users=120):
    random = np.random.default_rng(1)
    rows = [
        (f"u{user:03}", " ".join(random.choice(KIND_WORDS if user % 2 else HARSH_WORDS, 8)) + title)
        for user in range(users)
        for title in ("", " today", " Paper Lanterns Rising" * (user % 3 == 0))
    ]
    return pd.DataFrame(rows, columns=["user_id", "text"])


def indexed(frame):
    return IndexedRatings.of(
        frame.domain.iloc[0], pa.Table.from_pandas(frame, preserve_index=False)
    )


def domain(frame):
    rated = indexed(frame)
    kindness = [[1.0 if int(user[1:]) % 2 else -1.0] for user in rated.user_ids.to_pylist()]
    text = UserText(rated.user_ids, np.float32(kindness), np.ones(len(kindness), np.int32))
    return Domain(rated, text=text, scale=(1, 5))
