"""What `evaluate` measures, and where its report goes."""

from typing import Literal, get_args

from pydantic import Field

from xmf_spark.settings.group import Group

StudyName = Literal["datasets", "main", "on-topic", "sparse", "tight", "new-users", "case"]

# The named studies start from these values and vary them, whatever the user has set.
CHOSEN_BY_STUDIES: dict[str, object] = {
    "model": "mf",
    "encoder": "sdae",
    "coupling": "loose",
    "cold_start": "mean",
    "on_topic": False,
}


class EvaluateSettings(Group):
    study: tuple[Literal[StudyName, "all"], ...] = ()
    """The paper's studies to run, with the paper's settings. Default: none, which measures the
    configured model with posts, without them and with shuffled ones."""

    split: Literal["folds", "time"] = "folds"
    """folds cross-validates. time trains on the oldest 80% of the ratings and tests the rest."""

    rating_share: float = Field(default=1.0, gt=0, le=1)
    """Keep only this share of the ratings, picked at random."""

    output: str = "xmf-report"
    """The folder to write."""

    @property
    def studies(self) -> tuple[StudyName, ...]:
        """The requested studies, in the paper's order."""
        return tuple(name for name in get_args(StudyName) if {name, "all"} & set(self.study))
