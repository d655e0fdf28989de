"""Small readers for values whose type the input does not guarantee."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from fractions import Fraction
from functools import lru_cache
from typing import Any

from poolwarden.inventory.formats import wire
from poolwarden.inventory.formats.yaml_scalars import Scalar, as_text

_DURATION_PART = re.compile(r"([0-9]{1,12}(?:\.[0-9]+)?)(h|ms|m|s)")
_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_QUANTITY = re.compile(
    r"\+?([0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20})(?:[eE]([-+]?[0-9]{1,2})|([KMGTPE]i|[numkMGTPE]))?"
)
_MULTIPLES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate("num kMGTPE", start=-3)},
    **{f"{suffix}i": Fraction(1024) ** power for power, suffix in enumerate("KMGTPE", start=1)},
}


def dig(value: object, *path: str) -> Any:
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def mapping_at(value: object, *path: str) -> dict[str, Any]:
    found = dig(value, *path)
    return found if isinstance(found, dict) else {}


def list_at(value: object, *path: str) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def text_at(value: object, *path: str) -> str:
    return as_text(dig(value, *path))


def text_map(values: Mapping[str, object] | None) -> dict[str, str]:
    return {key: as_text(values[key]) for key in sorted(values)} if values else {}


def whole_number(value: object) -> int | None:
    """Quoted digits count, because templating often quotes what it substitutes."""
    if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 19:
        return int(value)
    return value if type(value) is int and abs(value) < 2**63 else None


def duration_seconds(text: str | None) -> int | None:
    if not text or _DURATION_PART.sub("", text):
        return None
    return int(sum(float(n) * _UNIT_SECONDS[unit] for n, unit in _DURATION_PART.findall(text)))


@lru_cache(maxsize=4096, typed=True)
def thousandths(quantity: Scalar) -> int | None:
    """A Kubernetes quantity such as `500m`, `1.5Gi` or `1e3`, rounded up."""
    match = _QUANTITY.fullmatch(as_text(quantity).strip())
    if match is None:
        return None
    number, exponent, suffix = match.groups()
    amount = Fraction(number) * Fraction(10) ** int(exponent or 0) * _MULTIPLES.get(suffix, 1)
    return min(math.ceil(amount * 1000), 2**63 - 1)


def moment(text: str | None) -> datetime | None:
    try:
        parsed = datetime.fromisoformat(text or "")
        if parsed.tzinfo is UTC:
            return parsed
        return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None


def label(labels: wire.Labels, key: str) -> str:
    return as_text(labels[key]) if labels and key in labels else ""


def owner_of(metadata: wire.Metadata, owner_keys: Sequence[str]) -> str | None:
    """Earlier keys win, and for one key the label wins over the annotation."""
    for key in owner_keys:
        for values in (metadata.labels, metadata.annotations):
            if values and key in values and (owner := as_text(values[key]).strip()):
                return owner
    return None


def is_name(text: str) -> bool:
    return 0 < len(text) <= 253


def namespace_of(metadata: wire.Metadata) -> str:
    return as_text(metadata.namespace) or "default"
