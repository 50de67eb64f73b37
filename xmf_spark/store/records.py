"""Nested dataclasses as flat tables: arrays for safetensors, and plain values for JSON.

A field's key is its path, such as `ranking.items`, so renaming a field changes the format.
"""

from dataclasses import fields, is_dataclass
from typing import Any, get_args, get_type_hints

import numpy as np


def flattened(record: Any, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for field in fields(record):
        value = getattr(record, field.name)
        if is_dataclass(value):
            flat |= flattened(value, f"{prefix}{field.name}.")
        else:
            flat[prefix + field.name] = (
                np.ascontiguousarray(value) if isinstance(value, np.ndarray) else value
            )
    return flat


def rebuilt[Record](kind: type[Record], flat: dict[str, Any], prefix: str = "") -> Record:
    values: dict[str, Any] = {}
    for name, hint in get_type_hints(kind).items():
        key = prefix + name
        inner: list[Any] = [each for each in (hint, *get_args(hint)) if is_dataclass(each)]
        if inner and (key not in flat or any(each.startswith(f"{key}.") for each in flat)):
            values[name] = rebuilt(inner[0], flat, f"{key}.")
        else:
            values[name] = tuple(flat[key]) if isinstance(flat[key], list) else flat[key]
    return kind(**values)
