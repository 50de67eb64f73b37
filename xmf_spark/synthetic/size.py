"""How large a synthetic world is."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class DomainSize:
    name: str
    users: int
    items: int
    ratings: int


@dataclass(frozen=True)
class Size:
    users: int
    posts_per_user: int
    domains: tuple[DomainSize, ...]

    @property
    def posts(self) -> int:
        return self.users * self.posts_per_user

    @property
    def ratings(self) -> int:
        return sum(domain.ratings for domain in self.domains)


# Section 3.1 and Table 2 of the paper.
PAPER = Size(
    users=21_356,
    posts_per_user=1_521,
    domains=(
        DomainSize("movie", users=14_298, items=30_807, ratings=2_541_243),
        DomainSize("music", users=11_216, items=76_307, ratings=1_144_193),
        DomainSize("book", users=11_515, items=35_397, ratings=487_846),
    ),
)

SMALL = Size(
    users=1_500,
    posts_per_user=30,
    domains=(
        DomainSize("movie", users=1_000, items=500, ratings=33_000),
        DomainSize("music", users=800, items=400, ratings=16_000),
        DomainSize("book", users=800, items=300, ratings=11_000),
    ),
)


def size_of(scale: str | float) -> Size:
    """The size called `small` or `paper`, or a multiple of the paper's.

    Users, posts and ratings grow with the multiple. Catalogues grow with its square root: more
    users mostly rate the same items.
    """
    if scale == "small":
        return SMALL
    multiple = 1.0 if scale == "paper" else float(scale)
    domains = tuple(
        DomainSize(
            domain.name,
            users=round(domain.users * multiple),
            items=round(domain.items * math.sqrt(multiple)),
            ratings=round(domain.ratings * multiple),
        )
        for domain in PAPER.domains
    )
    return Size(round(PAPER.users * multiple), PAPER.posts_per_user, domains)
