"""Settings that most jobs share."""

from pydantic import Field

from xmf_spark.settings.group import Group

ALL_DOMAINS = "all"
DEFAULT_DOMAIN = "default"
DEFAULT_STORE = "xmf-store"


class CommonSettings(Group):
    domain: tuple[str, ...] = ()
    """The domains to work on, with commas between them, or `all`. Default: all that there are.
    Ratings without a domain belong to the one that is named, or else to `default`."""

    seed: int = Field(default=0, ge=0, lt=2**32)
    """The same seed and data give the same result."""

    store: str = DEFAULT_STORE
    """The folder that holds the models. On a cluster, every executor must be able to reach it."""

    @property
    def named_domains(self) -> tuple[str, ...]:
        """The requested domains; empty when every domain is wanted."""
        return () if ALL_DOMAINS in self.domain else tuple(dict.fromkeys(self.domain))
