"""Settings in layers: a flag beats the config file, which beats the preset and the default."""

import difflib
import os
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError

from xmf_spark.errors import InputError
from xmf_spark.settings.common import CommonSettings
from xmf_spark.settings.evaluate import CHOSEN_BY_STUDIES
from xmf_spark.settings.group import Group
from xmf_spark.settings.inputs import InputSettings
from xmf_spark.settings.model import PAPER_MODEL, ModelSettings
from xmf_spark.settings.store import RetentionSettings
from xmf_spark.settings.text import PAPER_TEXT, TextSettings

PRESETS = {"paper": PAPER_TEXT | PAPER_MODEL}
TABLES = ("ratings", "posts", "follows", "items", "accounts")


class PresetSettings(Group):
    preset: Literal["paper"] | None = None
    """Start from the published method's settings instead of the defaults."""


# One file serves every job, so what belongs to a single run (such as --output) is a flag only.
CONFIG_GROUPS = (
    InputSettings,
    TextSettings,
    ModelSettings,
    PresetSettings,
    CommonSettings,
    RetentionSettings,
)
CONFIG_KEYS = frozenset(name for group in CONFIG_GROUPS for name in group.model_fields)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def nearest(word: str, known: Collection[str]) -> str:
    return difflib.get_close_matches(word.lower(), sorted(known), n=1, cutoff=0)[0]


def holds(annotation: Any, container: type) -> bool:
    """Whether a field's type is `container[...]`, perhaps with `| None`."""
    return any(get_origin(option) is container for option in (annotation, *get_args(annotation)))


_SECTIONS = frozenset(
    name
    for group in CONFIG_GROUPS
    for name, info in group.model_fields.items()
    if holds(info.annotation, dict)
)


def read_config(path: Path, flag_names: Collection[str] = ()) -> dict[str, Any]:
    """The file's settings by field name. `flag_names` only sharpen the message for a wrong key."""
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the config file {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None
    config = {}
    for key, value in content.items():
        name = key.replace("-", "_")
        if name in config:
            raise InputError(f"{path}: {key} is set twice. Remove one.")
        if isinstance(value, dict) and name not in _SECTIONS:
            others = ", ".join(f"[{section}]" for section in sorted(_SECTIONS)) or "none"
            raise InputError(
                f"{path}: keys go at the top level, so remove the line [{key}]. "
                f"Known sections: {others}."
            )
        if name not in CONFIG_KEYS:
            if name in flag_names:
                advice = f"It belongs to one run, so pass it as {flag_of(name)}."
            else:
                advice = f'The nearest known key is "{nearest(name, CONFIG_KEYS)}".'
            raise InputError(f'{path}: unknown key "{key}". {advice}')
        config[name] = value
    return config


@dataclass(frozen=True)
class Layers:
    """What the user gave, by field name."""

    flags: Mapping[str, Any] = field(default_factory=dict)
    config: Mapping[str, Any] = field(default_factory=dict)
    config_path: Path | None = None

    def gives(self, *names: str) -> bool:
        return any(name in self.flags or name in self.config for name in names)

    def for_studies(self) -> Layers:
        """The paper's settings under the user's. Its user filter applies only if asked for."""
        paper = (
            {} if self.gives("preset") else {"preset": "paper", "min_posts": 0, "min_ratings": 0}
        )
        return replace(
            self, config={**paper, **self.config}, flags={**self.flags, **CHOSEN_BY_STUDIES}
        )

    def resolve[G: Group](self, group: type[G]) -> G:
        """The group's settings, checked."""
        preset = None if group is PresetSettings else self.resolve(PresetSettings).preset
        layered = {**(PRESETS[preset] if preset else {}), **self.config, **self.flags}
        values = {
            name: self._as_meant(name, layered[name], info.annotation)
            for name, info in group.model_fields.items()
            if name in layered
        }
        try:
            return group.model_validate(values)
        except ValidationError as error:
            raise InputError(self._explain(error)) from None

    def _as_meant(self, name: str, value: Any, annotation: Any) -> Any:
        if isinstance(value, bool) and annotation is not bool:
            # pydantic would take it for 0 or 1.
            raise InputError(f"{self._source(name)} cannot be {value}. It is not a switch.")
        if not isinstance(value, str):
            return value
        if not value.strip(", "):
            # Most likely an unset shell variable, which must not quietly mean the default.
            raise InputError(f"{self._source(name)} is empty. Give it a value, or leave it out.")
        # No shell expands the ~ in a config file, or in --store=~/models.
        if holds(annotation, tuple):
            parts = filter(None, map(str.strip, value.replace("，", ",").split(",")))
            return tuple(map(os.path.expanduser, parts))
        return os.path.expanduser(value)  # noqa: PTH111 (Path would fold the // of a URI)

    def _source(self, name: str) -> str:
        from_config = name in self.config and name not in self.flags
        return f"{self.config_path}: {name}" if from_config else flag_of(name)

    def _explain(self, error: ValidationError) -> str:
        first, *others = error.errors()
        reason = first["msg"].removeprefix("Value error, ").rstrip(".")
        if not first["loc"]:
            return f"{reason}."
        name = str(first["loc"][0])
        if not self.gives(name) and first["type"] == "missing":
            return f"{flag_of(name)} is required."
        if first["type"] == "missing":
            reason = "More values are needed, with commas between them"
        # A field that takes one of several types fails once for each.
        for other in others:
            if other["loc"][:1] == (name,) and other["input"] == first["input"]:
                reason += f", or {other['msg'].removeprefix('Input should be ')}"
        given = {**self.config, **self.flags}.get(name, first["input"])
        return f"{self._source(name)} cannot be {given!r}. {reason}."
