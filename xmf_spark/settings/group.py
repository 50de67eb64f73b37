"""The base of all groups of settings."""

from pydantic import BaseModel, ConfigDict


class Group(BaseModel):
    """Each field is a flag (`text_dims` is `--text-dims`); its docstring is the flag's help.

    A tuple is typed on the command line with commas. A dict can only be set in the config file.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False
    )
