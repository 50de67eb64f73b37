import numpy as np
import pyarrow as pa
import pytest

from tests.text.late import encode_posts
from tests.text.test_sdae import planted
from xmf_spark.settings.text import TextSettings
from xmf_spark.store.encoders import EncoderRecord, StoredEncoder, write_users
from xmf_spark.text.lexicon import Lexicon
from xmf_spark.text.sdae_training import train_sdae
from xmf_spark.text.sdae_tuning import SdaeTuner
from xmf_spark.text.users import Bags

COUNTS, _ = planted([40], users=100)
SHIFT = np.array([1, 0, -1])


@pytest.fixture(scope="module")
def sdae():
    return train_sdae(COUNTS, TextSettings(), seed=0)


def tuned(sdae, alpha, steps=60, seed=0):
    """Trained on a rating loss that wants every D moved by SHIFT."""
    tuner, wanted = SdaeTuner(sdae, seed), sdae.encode(COUNTS) + SHIFT
    for _ in range(steps):
        tuner.step(COUNTS, lambda factors: 2 * (factors - wanted), alpha)
    return tuner.sdae()


def test_the_rating_loss_moves_the_factors_and_alpha_holds_them_back(sdae):
    wanted = sdae.encode(COUNTS) + SHIFT
    misses = [np.square(tuned(sdae, alpha).encode(COUNTS) - wanted).mean() for alpha in (0.5, 5)]
    assert misses[0] < 0.8 * misses[1] < 0.8 * np.square(SHIFT).mean()


def test_the_rating_loss_is_asked_at_the_users_factors_and_never_reaches_the_decoder(sdae):
    tuner, asked = SdaeTuner(sdae, 0), []
    tuner.step(COUNTS, lambda factors: asked.append(factors) or factors, alpha=0)
    np.testing.assert_allclose(asked[0], sdae.encode(COUNTS), atol=1e-4)
    for before, after in zip(sdae.layers, tuner.sdae().layers, strict=True):
        assert np.array_equal(before.decoder_weight, after.decoder_weight)
        assert not np.array_equal(before.weight, after.weight)


def test_tuning_repeats_and_leaves_the_first_network_alone(sdae):
    before = sdae.encode(COUNTS)
    first, second = (tuned(sdae, 2, steps=3).encode(COUNTS) for _ in range(2))
    assert first.tobytes() == second.tobytes() != before.tobytes()
    assert sdae.encode(COUNTS).tobytes() == before.tobytes()


def test_a_tuned_network_is_stored_once_as_an_encoder_of_its_own(sdae, tmp_path):
    loose, words = StoredEncoder.at(tmp_path, "loose"), [f"w{n}" for n in range(COUNTS.shape[1])]
    loose.write_record(EncoderRecord(TextSettings(), 0, Lexicon(), 100, None))
    loose.write_model(pa.array(words), sdae)
    bags = Bags(pa.array([f"{n:03}" for n in range(100)]), np.ones(100), COUNTS)
    write_users(loose.users_folder, 0, bags, sdae.encode(COUNTS))

    network = tuned(sdae, 2, steps=3)
    tight = loose.with_sdae(network)
    assert tight == loose.with_sdae(network) == StoredEncoder.at(tmp_path, tight.key)
    assert tight.key not in (loose.key, loose.with_sdae(tuned(sdae, 2, steps=2)).key)
    assert tight.load_users().text_factors.tolist() == network.encode(COUNTS).tolist()
    assert loose.load_users().text_factors.tolist() == sdae.encode(COUNTS).tolist()
    text = " ".join(np.repeat(words, COUNTS[[0]].toarray()[0]))
    late = encode_posts(tight, pa.table({"user_id": ["late"], "text": [text]}))
    assert late.text_factors.tolist() == network.encode(COUNTS[[0]]).tolist()
