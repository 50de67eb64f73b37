"""What each study compares, as plain descriptions. Equal variants are fitted once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from xmf_spark.evaluation.cells import Posts, Variant
from xmf_spark.evaluation.splits import SplitKind
from xmf_spark.settings.evaluate import EvaluateSettings, StudyName
from xmf_spark.settings.model import ModelSettings

SPARSE_SHARE = 0.5
PAPER_MODELS = ("mf", "pmf", "hft", "trustmf")
PAPER_ENCODERS = ("sdae", "word2vec", "doc2vec")
COLD_STARTS = ("zero", "euclidean", "cosine", "manhattan", "mean")
SDAE = Posts("sdae")

# The studies that the verdict is drawn from.
ACCURACY, ACTIVITY = "accuracy", "activity"
NO_POSTS, SHUFFLED = "no posts", "shuffled posts"
BASELINE = Variant(None)
_NAMES = {"mf": "MF", "pmf": "PMF", "hft": "HFT", "trustmf": "TrustMF", "sdae": "SDAE"}


@dataclass(frozen=True)
class Audience:
    """Whose held-out ratings count: those of users with this many ratings in training."""

    name: str
    split: SplitKind
    fewest: int = 0
    most: float = float("inf")


@dataclass(frozen=True)
class Line:
    """A row of a table. `rivals` are what it is tested against, by name."""

    label: str
    variant: Variant
    audience: Audience
    rivals: tuple[tuple[str, Variant], ...] = ()
    share: float = 1.0

    @property
    def variants(self) -> list[Variant]:
        return [self.variant, *(rival for _, rival in self.rivals)]


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    explanation: str
    lines: tuple[Line, ...]

    def without(self, is_missing: Callable[[Variant], object]) -> Study:
        lines = (
            replace(line, rivals=tuple(pair for pair in line.rivals if not is_missing(pair[1])))
            for line in self.lines
            if not is_missing(line.variant)
        )
        return replace(self, lines=tuple(lines))


def plan(request: EvaluateSettings, model: ModelSettings, posts: Posts | None) -> list[Study]:
    """The studies that fit models. Those behind the verdict come with any of the others."""
    if request.split == "time":
        known, new = Audience("known users", "time", 1), Audience("new users", "time", 0, 0)
    else:
        known, new = Audience("known users", "ratings"), Audience("new users", "users")
    paper = _paper_studies(model, known, new)
    named = [paper[name] for name in request.studies if name in paper]
    if request.studies and not named:
        return []
    return [*_checks(model, posts, known, new), *named]


def _checks(
    model: ModelSettings, posts: Posts | None, known: Audience, new: Audience
) -> list[Study]:
    plain, biases = _without_posts(model), (("biases", BASELINE),)

    def lines(audience: Audience) -> Iterator[Line]:
        yield Line("biases alone", BASELINE, audience)
        yield _line(plain, audience, biases)
        if posts:
            shuffled = Variant(model, posts, is_shuffled=True)
            rivals = (*biases, (NO_POSTS, plain))
            yield _line(shuffled, audience, rivals)
            yield _line(Variant(model, posts), audience, (*rivals, (SHUFFLED, shuffled)))

    bands = [
        replace(known, name="users with under 5 ratings", most=4),
        replace(known, name="users with 5 to 19 ratings", fewest=5, most=19),
        replace(known, name="users with 20 or more ratings", fewest=20),
    ]
    return [
        Study(
            ACCURACY,
            "With posts, without them, and with shuffled ones",
            "Shuffling gives each author another's posts, which shows what useless text does. "
            "New users have no rating in training.",
            (*lines(known), *lines(new)),
        ),
        Study(
            ACTIVITY,
            "By how many ratings a user has",
            "The known users above, grouped by their number of ratings in the fold's training.",
            tuple(line for band in bands for line in lines(band)),
        ),
    ]


def _paper_studies(base: ModelSettings, known: Audience, new: Audience) -> dict[StudyName, Study]:
    models = [base.model_copy(update={"model": name}) for name in PAPER_MODELS]

    def beside_controls(model: ModelSettings, lines: Iterable[Line]) -> Iterator[Line]:
        # D takes the place of learned factors, and having fewer of those can be a gain by itself.
        plain, shuffled = _without_posts(model), Variant(model, SDAE, is_shuffled=True)
        yield _line(plain, known)
        yield _line(shuffled, known, ((NO_POSTS, plain),))
        for line in lines:
            yield replace(line, rivals=((NO_POSTS, plain), (SHUFFLED, shuffled), *line.rivals))

    def main(model: ModelSettings) -> Iterator[Line]:
        lines = (_line(Variant(model, Posts(encoder)), known) for encoder in PAPER_ENCODERS)
        return beside_controls(model, lines)

    def on_topic(model: ModelSettings) -> Iterator[Line]:
        few = Variant(model, replace(SDAE, on_topic=True))
        yield _line(few, known)
        yield _line(Variant(model, SDAE), known, (("on-topic posts", few),))

    def sparse(model: ModelSettings) -> Iterator[Line]:
        for line in beside_controls(model, on_topic(model)):
            yield replace(line, share=SPARSE_SHARE)

    def tight(model: ModelSettings) -> Iterator[Line]:
        if model.model != "hft":
            loose = Variant(model, SDAE)
            coupled = Variant(model.model_copy(update={"coupling": "tight"}), SDAE)
            yield _line(loose, known)
            yield _line(coupled, known, (("loose coupling", loose),))

    def new_users() -> Iterator[Line]:
        ways = [Variant(base.model_copy(update={"cold_start": way}), SDAE) for way in COLD_STARTS]
        for number, (way, variant) in enumerate(zip(COLD_STARTS, ways, strict=True), 1):
            rivals = () if variant == ways[-1] else (("M5", ways[-1]),)
            yield Line(f"M{number}: {way}", variant, new, (("biases", BASELINE), *rivals))

    def for_each_model(lines: Callable[[ModelSettings], Iterator[Line]]) -> tuple[Line, ...]:
        return tuple(line for model in models for line in lines(model))

    return {
        "main": Study(
            "main",
            "Models and encoders (the paper's Table 3)",
            "Each model alone, and with text factors from each encoder. The rank is the same in "
            "both, so text factors take the place of learned ones. That can lower the error by "
            "itself: only the gain over shuffled posts is due to what people wrote.",
            for_each_model(main),
        ),
        "on-topic": Study(
            "on-topic",
            "On-topic posts and all posts (Table 4)",
            "A post is on topic if it holds one of the domain's titles.",
            for_each_model(on_topic),
        ),
        "sparse": Study(
            "sparse",
            "With half of the ratings (Table 5)",
            "A random half of the ratings is removed before the split, so the ratings tested are "
            "not those of the other tables.",
            for_each_model(sparse),
        ),
        "tight": Study(
            "tight",
            "Tight coupling (Table 6)",
            "The ratings also train the SDAE.",
            for_each_model(tight),
        ),
        "new-users": Study(
            "new-users",
            "New users (Figure 3)",
            "MF with the SDAE. A new user's learned factors are zero (M1), those of the nearest "
            "user by text factors (M2 to M4), or the mean of all users (M5).",
            tuple(new_users()),
        ),
    }


def model_name(model: ModelSettings) -> str:
    return _NAMES.get(model.model, model.model)


def _without_posts(model: ModelSettings) -> Variant:
    return Variant(model.model_copy(update={"coupling": "loose"}))


def _line(
    variant: Variant, audience: Audience, rivals: tuple[tuple[str, Variant], ...] = ()
) -> Line:
    assert variant.model is not None
    label = model_name(variant.model)
    if variant.posts:
        label += f" + {_NAMES.get(variant.posts.encoder, variant.posts.encoder)}"
    remarks = {
        "on-topic": variant.posts and variant.posts.on_topic,
        "tight": variant.model.coupling == "tight",
        "shuffled": variant.is_shuffled,
    }
    label = ", ".join([label, *(remark for remark, holds in remarks.items() if holds)])
    return Line(label, variant, audience, rivals)
