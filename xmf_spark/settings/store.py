"""What gets published, how long it is kept, and what the `models` job does."""

from typing import Self

from pydantic import Field, model_validator

from xmf_spark.settings.group import Group

ACTIONS = ("list", "show", "rollback", "publish", "prune", "retire")


class RetentionSettings(Group):
    keep_days: int = Field(default=30, ge=0, le=100_000)
    """Remove a version once it has been neither current nor scored with for this many days.
    Each domain's five newest stay."""


class PublishSettings(RetentionSettings):
    force: bool = False
    """Publish the new version even if it fails the quality check."""


class ModelsSettings(RetentionSettings):
    action: str = "list"
    version: str | None = None

    keep: int | None = Field(default=None, ge=0)
    """Prune down to each domain's current version and its N newest, however recent the rest are."""

    @model_validator(mode="after")
    def _fits_the_action(self) -> Self:
        # A Literal's message would call the action a flag.
        if self.action not in ACTIONS:
            raise ValueError(f'There is no action "{self.action}". Use {", ".join(ACTIONS)}')
        if self.action == "publish" and self.version is None:
            raise ValueError("Name the version to publish. `models list` shows them")
        if self.action in ("list", "prune", "retire") and self.version is not None:
            raise ValueError(f"`models {self.action}` takes no version")
        if self.action != "prune" and self.keep is not None:
            raise ValueError("--keep belongs to `models prune`")
        return self
