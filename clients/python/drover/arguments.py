"""Turns keyword arguments into the API's fields."""

from __future__ import annotations

import difflib
import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta, timezone
from typing import Any, Union

# A moment, or so long ago.
Since = Union[datetime, timedelta]

SHARED_FIELDS = """workspace queue time_limit after discard_files secrets provenance inputs setup
    context_digest context requirements stall_timeout idle_timeout requeue_at_time_limit
    warning_signal"""
JOB_FIELDS = f"""{SHARED_FIELDS} name labels pool priority weight preemptible roles policies
    max_restarts grace_period deadline checkpoint_storage completion start_paused retain_ended_tasks
    priority_class network uses log_retention_days shared_checkpoint_folder endpoints interactive
    log_policies gang_on_host_network metric_collection hparams_json seed array_limit pod_commons
    user_token webhooks publish_checkpoints"""
APPLY_FIELDS = (
    f"{SHARED_FIELDS} placement resources dry_run paused determined unmanaged must_be_new"
)
FILTER_FIELDS = "mine phase name phases pool owner label queue workspace text since"


def check_names(function: Callable[..., Any], given: Iterable[str], fields: str) -> None:
    """Raises TypeError for an argument that is neither the function's own nor one of `fields`."""
    own = inspect.signature(function).parameters.values()
    known = [*fields.split(), *(each.name for each in own if each.kind == each.KEYWORD_ONLY)]
    for name in given:
        # The API's JSON also takes names such as maxRestarts.
        if name.lower().replace("_", "") not in (each.replace("_", "") for each in known):
            hint = "".join(
                f"; did you mean {x!r}?"
                for x in difflib.get_close_matches(name.replace("gpus", "slots"), known, 1)
            )
            raise TypeError(f"{function.__name__}() has no argument {name!r}{hint}")


def to_json(values: Mapping[str, Any]) -> str:
    """NumPy's numbers too, as a DataFrame gives them."""
    return json.dumps(dict(values), indent=1, default=lambda number: number.item())


def moment(since: Since) -> datetime:
    if isinstance(since, timedelta):
        return datetime.now(timezone.utc) - since
    return since.astimezone(timezone.utc)


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Joins nested names with dots."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = prefix + key
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat
