"""Checks that need no data, and so run before Spark starts. They import their modules late."""

from xmf_spark.errors import InputError
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.model import ModelSettings
from xmf_spark.settings.text import TextSettings


def check_column_mappings(inputs: InputSettings) -> None:
    """Raise InputError if the `columns` setting names an unknown table or column."""
    from xmf_spark.tables.kinds import kind_named

    for table in inputs.columns:
        kind_named(table, inputs.columns)


def check_text_options(text: TextSettings, inputs: InputSettings) -> None:
    """Raise InputError if posts are to be encoded, and a word file cannot be read."""
    from xmf_spark.text.lexicon import read_lexicon

    if inputs.posts and text.encoder != "none":
        read_lexicon(text)


def check_training_options(text: TextSettings, model: ModelSettings, inputs: InputSettings) -> None:
    from xmf_spark.workflows.gather import check_settings

    check_settings(inputs, text, model)
    check_text_options(text, inputs)
    if model.model == "trustmf" and not inputs.follows:
        raise InputError("--model trustmf needs follow links. Name them with --follows.")
