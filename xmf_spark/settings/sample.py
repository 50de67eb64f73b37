"""What the `sample` job writes."""

from typing import Annotated, Literal

from pydantic import Field

from xmf_spark.settings.group import Group


class SampleSettings(Group):
    scale: Literal["small", "paper"] | Annotated[float, Field(ge=0.001, le=1000)] = "small"
    """The size: small trains in seconds, paper has 32 M posts and 4.2 M ratings, and a number is
    a multiple of paper."""
