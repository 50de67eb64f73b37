"""A trained encoder and the users that it encoded, in `<store>/encoders/<key>`.

encoder.json        format number, settings, seed, lexicon, the posts' row counts
vocabulary.parquet  word: all that the model knows, of which the first make the bag of words
<kind>.safetensors  the model's arrays, with D's centre and scale
users/*.parquet     user_id, posts, words, counts, text_factors
posts/*.parquet     user_id and the digests of each post, for fold-in
"""

import hashlib
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from safetensors.numpy import load, load_file, save

from xmf_spark.disk import entries, is_remote
from xmf_spark.errors import InputError
from xmf_spark.runlog import RowCounts
from xmf_spark.settings.text import TextSettings
from xmf_spark.store.files import (
    check_format,
    is_whole,
    raise_if_storage_failure,
    read_json,
    store_root,
    whole_file,
    whole_folder,
    write_json,
)
from xmf_spark.store.post_digests import list_digest_parts, read_digest_part, write_digest_part
from xmf_spark.store.stored_ids import normalize_id_column
from xmf_spark.text.encoder import Encoder
from xmf_spark.text.lexicon import Lexicon
from xmf_spark.text.sdae import Sdae
from xmf_spark.text.users import Bags, UserText
from xmf_spark.text.word_vectors import MeanOfWords, ParagraphVectors, WordModel

FORMAT = 1

_MODELS: dict[str, type[Sdae | WordModel]] = {
    "sdae": Sdae,
    "word2vec": MeanOfWords,
    "doc2vec": ParagraphVectors,
}


@dataclass(frozen=True)
class EncoderRecord:
    """How an encoder was made."""

    settings: TextSettings
    seed: int
    lexicon: Lexicon
    user_count: int
    rows: RowCounts | None
    """The fate of the posts' rows, if they came from files."""
    bad_rows_file: str | None = None
    account_rows: RowCounts | None = None


@dataclass(frozen=True)
class EncodedUsers:
    """A folder of users with their D. A handle that is cheap to send to a task."""

    folder: Path
    user_count: int
    bag_size: int
    has_unnormalized_ids: bool = False

    def load_users(self, with_words: bool = False, only: pa.Array | None = None) -> UserText:
        columns = None if with_words else ["user_id", "posts", "text_factors"]
        tables, count = [], 0
        for part in _parts(self.folder):
            users = _read(part, columns)
            if self.has_unnormalized_ids:
                users = normalize_id_column(users, "user_id")
            count += len(users)
            tables.append(users if only is None else users.filter(pc.is_in(users["user_id"], only)))
        if not tables or count != self.user_count:
            raise InputError(
                f"{self.folder.parent} has lost files. Delete that folder and train again."
            )
        table = pa.concat_tables(tables)
        order = pc.sort_indices(table["user_id"]).to_numpy()
        factors = table["text_factors"]
        word_counts = None
        if with_words:
            word_counts = Bags.from_table(table, self.bag_size).word_counts[order]
            word_counts.data = word_counts.data.astype(np.float32)
        return UserText(
            table["user_id"].take(order).combine_chunks(),
            pc.list_flatten(factors).to_numpy().reshape(-1, factors.type.list_size)[order],
            table["posts"].to_numpy()[order],
            word_counts,
        )


def read_bags(part: Path, bag_size: int) -> Bags:
    return Bags.from_table(_read(part), bag_size)


def write_users(folder: Path, part: int, bags: Bags, text_factors: np.ndarray) -> None:
    factors = pa.FixedSizeListArray.from_arrays(text_factors.ravel(), text_factors.shape[1])
    with whole_file(folder / f"part-{part:05}.parquet") as draft:
        pq.write_table(bags.to_table().append_column("text_factors", factors), draft)


def _parts(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.match("part-*.parquet")]


def _read(path: Path, columns: list[str] | None = None) -> pa.Table:
    # A mounted file is read faster by its name.
    with path.open("rb") if is_remote(path) else nullcontext(path) as source:
        return pq.ParquetFile(source).read(columns)


@dataclass(frozen=True)
class StoredEncoder:
    """A handle that is cheap to send to a task."""

    key: str
    path: Path

    @staticmethod
    def at(store: str | Path, key: str) -> StoredEncoder:
        return StoredEncoder(key, store_root(store) / "encoders" / key)

    def record(self) -> EncoderRecord:
        content = self._description()
        lexicon = content["lexicon"]
        return EncoderRecord(
            # The defaults are those of the releases that stored neither field.
            TextSettings(**{"vocabulary_ranking": "occurrences", **content["settings"]}),
            content["seed"],
            Lexicon(
                lexicon["segmenter"],
                tuple((word, frequency) for word, frequency in lexicon["dictionary"]),
                tuple(lexicon["stop_words"]),
                lexicon.get("rules_version", 1),
            ),
            content["user_count"],
            RowCounts(**content["rows"]) if content["rows"] else None,
            content.get("bad_rows_file"),
            RowCounts(**content["account_rows"]) if content.get("account_rows") else None,
        )

    def vocabulary(self) -> list[str]:
        """The words that the columns of `word_counts` stand for, in rank order."""
        return self._words()[: self.bag_size()].to_pylist()

    def bag_size(self) -> int:
        wanted = self._description()["settings"]["vocabulary_size"]
        with (self.path / "vocabulary.parquet").open("rb") as file:
            return min(wanted, pq.read_metadata(file).num_rows)

    @property
    def users_folder(self) -> Path:
        return self.path / "users"

    def user_parts(self) -> list[Path]:
        return _parts(self.users_folder)

    def word_count_total(self) -> int:
        """About how many entries the users' bags have between them."""
        total = 0
        for part in self.user_parts():
            with part.open("rb") as file:
                footer = pq.read_metadata(file)
            for group in map(footer.row_group, range(footer.num_row_groups)):
                columns = map(group.column, range(group.num_columns))
                total += sum(
                    one.num_values for one in columns if one.path_in_schema.startswith("words")
                )
        return total

    def load(self) -> Encoder:
        """The encoder itself, ready to apply to bags of its words."""
        record = self.record()
        kind = record.settings.encoder
        model = _MODELS[kind].from_tensors(self._tensors(kind))
        return Encoder(record.lexicon, self._words(), self.bag_size(), model)

    def load_sdae(self) -> Sdae:
        return Sdae.from_tensors(self._tensors("sdae"))

    def load_users(self, with_words: bool = False, only: pa.Array | None = None) -> UserText:
        content = self._description()
        # The release that added this field also began to normalize ids.
        is_old = "rules_version" not in content["lexicon"]
        users = EncodedUsers(self.users_folder, content["user_count"], self.bag_size(), is_old)
        return users.load_users(with_words, only)

    def with_sdae(self, sdae: Sdae) -> StoredEncoder:
        """Store a further-trained network beside this encoder, with the same users in its D."""
        key = hashlib.sha256(self.key.encode() + save(sdae.to_tensors())).hexdigest()[:16]
        changed = StoredEncoder(key, self.path.with_name(key))
        if not is_whole(changed.path):
            with whole_folder(changed.path) as folder:
                draft = replace(changed, path=folder)
                draft.write_record(self.record())
                draft.write_model(self._words(), sdae)
                for number, part in enumerate(self.user_parts()):
                    bags = read_bags(part, self.bag_size())
                    write_users(draft.users_folder, number, bags, sdae.encode(bags.word_counts))
                for number, part in enumerate(list_digest_parts(self.path)):
                    write_digest_part(folder, number, read_digest_part(part))
        return changed

    def write_model(self, words: pa.StringArray, model: Sdae | WordModel) -> None:
        (kind,) = (name for name, known in _MODELS.items() if isinstance(model, known))
        with whole_file(self.path / "vocabulary.parquet") as draft:
            pq.write_table(pa.table({"word": words}), draft)
        with whole_file(self.path / f"{kind}.safetensors") as draft:
            draft.write_bytes(save(model.to_tensors()))

    def write_record(self, record: EncoderRecord) -> None:
        content = asdict(record) | {"settings": record.settings.model_dump()}
        write_json(self.path / "encoder.json", {"format": FORMAT, **content})

    def _tensors(self, kind: str) -> dict[str, np.ndarray]:
        path = self.path / f"{kind}.safetensors"
        return load(path.read_bytes()) if is_remote(path) else load_file(path)

    def _words(self) -> pa.StringArray:
        return _read(self.path / "vocabulary.parquet")["word"].combine_chunks()

    def _description(self) -> dict[str, Any]:
        path = self.path / "encoder.json"
        try:
            content = read_json(path)
        except (OSError, ValueError) as error:
            raise_if_storage_failure(error, path)
            raise InputError(
                f"{path} is missing or damaged. Delete its folder and train again."
            ) from error
        check_format(path, content["format"], FORMAT)
        return content
