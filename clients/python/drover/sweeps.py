"""The experiment file that a sweep stands for."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Union


@dataclass(frozen=True)
class Int:
    """Any whole number from `low` to `high`."""

    low: int
    high: int


@dataclass(frozen=True)
class Uniform:
    """Any number from `low` to `high`."""

    low: float
    high: float


@dataclass(frozen=True)
class Log:
    """Any number from `low` to `high`, with each order of magnitude equally likely."""

    low: float
    high: float


Param = Union[Int, Uniform, Log, list[Any]]


def hyperparameters(params: Mapping[str, Param], grid: bool) -> dict[str, Any]:
    section: dict[str, Any] = {}
    for name, param in params.items():
        *parents, last = [name] if ".type." in f"{name}." else name.split(".")
        place = section
        for key in parents:
            place = place.setdefault(key, {})
        place[last] = _definition(name, param, grid)
    return section


def _definition(name: str, param: Param, grid: bool) -> dict[str, Any]:
    if isinstance(param, list):
        return {"type": "categorical", "vals": param}
    if not isinstance(param, (Int, Uniform, Log)):
        raise TypeError(f"{name}: give a list, or drover.Int, drover.Uniform or drover.Log")
    if isinstance(param, Int):
        count = {"count": param.high - param.low + 1} if grid else {}
        return {"type": "int", "minval": param.low, "maxval": param.high, **count}
    if isinstance(param, Uniform):
        return {"type": "double", "minval": param.low, "maxval": param.high}
    if not 0 < param.low < param.high:
        raise ValueError(f"{name}: needs ends above 0, the lower one first, as in Log(1e-5, 1e-1)")
    low, high = math.log10(param.low), math.log10(param.high)
    return {"type": "log", "base": 10, "minval": low, "maxval": high}


def check_placeholders(texts: Sequence[str], names: Sequence[str], reads_hparams: bool) -> None:
    """A search whose parameter never reaches the script would run its default in every trial."""
    text = "\n".join(texts)
    unused = set(names) - {"generation"}
    for placeholder in re.findall(r"\{\{ *([A-Za-z_][\w.-]*) *\}\}", text):
        used = {name for name in names if f"{name}.".startswith(f"{placeholder}.")}
        if not used:
            raise ValueError(f"the command has {{{{{placeholder}}}}}, which is not in params")
        unused -= used
    if unused and not reads_hparams and "DROVER_HPARAMS" not in text:
        name = min(unused)
        raise ValueError(
            f"the command never uses the parameter {name}; put {{{{{name}}}}} into it, or pass"
            " reads_hparams=True if the script reads DROVER_HPARAMS"
        )


def searcher_section(
    params: Mapping[str, Param], name: str, trials: int | None, early_stop: bool
) -> dict[str, Any]:
    only_lists = all(isinstance(each, list) for each in params.values())
    name = name or ("grid" if only_lists and not trials and not early_stop else "tpe")
    name = "asha" if name == "random" and early_stop else name
    if early_stop and name not in ("asha", "tpe"):
        raise ValueError(f"early_stop is not for {name}")
    section: dict[str, Any] = {"name": name}
    if only_lists and name == "tpe":
        trials = trials or math.prod(len(x) for x in params.values() if isinstance(x, list))
    if trials or name != "grid":
        section["max_trials"] = trials or 20
    if name == "tpe" and early_stop:
        section["early_stopping"] = True
    if name == "pbt":
        section["population_size"] = min(max(section["max_trials"] // 4, 2), 8)
    return section
