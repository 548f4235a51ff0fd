from __future__ import annotations

import base64
import os
import re
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Union

from . import sweeps
from .archives import pack
from .arguments import (
    APPLY_FIELDS,
    FILTER_FIELDS,
    JOB_FIELDS,
    as_list,
    check_names,
    moment,
    to_json,
)
from .provenance import read_provenance
from .settings import connect
from .work import Array, Experiment, Job, Row, Work, control_each, each_of, runs_of

PathLike = Union[str, "os.PathLike[str]"]
Command = Union[str, Sequence[str]]
Reference = Union[str, Work, Array]

UNFINISHED = [
    "queued",
    "running",
    "restarting",
    "pausing",
    "paused",
    "completing",
    "failing",
    "canceling",
]


def _words(command: Command) -> list[str]:
    return ["sh", "-c", command] if isinstance(command, str) else list(command)


def _role(command: Command, slots: float, image: str, env: Mapping[str, str] | None) -> Row:
    container = {
        "command": _words(command),
        "image": image,
        "environment": {k: str(v) for k, v in (env or {}).items()},
    }
    return {"container": container, "resources": {"slots": slots}, "may_span": True}


def _requirements(file: Path, context: Path) -> str:
    """The node reads it at the top of the context, and its includes are relative to itself."""
    content, folder = file.read_bytes(), os.path.relpath(file.parent, context)
    if folder != "." and not folder.startswith(".."):
        include = rb"(?m)^\s*(?:-r|-c|--requirement|--constraint)[ =]+(?=[^\s/:]+(?:/|\s|$))"
        content = re.sub(include, lambda found: found[0] + os.fsencode(folder) + b"/", content)
    return base64.b64encode(content).decode()


class Client:
    """Submits and finds work. Threads may share one.

    Without a URL it uses the cluster that the drover command does. `authority` is the PEM text of a
    certificate to trust. A call is repeated for `patience` seconds while the master is away or
    busy, and a repeated submission never makes a second job.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        authority: str = "",
        allow_plain_text: bool = False,
        patience: float = 60,
    ) -> None:
        self._connection = connect(url, token, authority, allow_plain_text, patience)

    def call(self, method: str, /, **fields: Any) -> dict[str, Any]:
        """Any call of the API that is not a stream, in its JSON form."""
        if method in ("SubmitJob", "Apply", "Launch"):
            fields["idempotency_key"] = fields.get("idempotency_key") or uuid.uuid4().hex
        return self._connection.call(method, fields)

    def run(
        self,
        command: Command,
        *,
        slots: float = 1,
        image: str = "",
        env: Mapping[str, str] | None = None,
        key: str = "",
        **spec: Any,
    ) -> Job:
        """Submits a command. A string is for a shell.

        Further arguments are `context`, `requirements`, `setup`, `inputs`, `after`, and fields of
        JobSpec such as `name`, `pool` or `priority`. Submissions with the same `key`, from any
        process of one user, give the same job.
        """
        check_names(self.run, spec, JOB_FIELDS)
        spec = self._job_spec(command, slots, image, env, spec)
        return self.job(self._submit("SubmitJob", spec=spec, idempotency_key=key)["references"][0])

    def run_array(
        self,
        command: Command,
        size: int,
        *,
        max_concurrent: int = 0,
        slots: float = 1,
        image: str = "",
        env: Mapping[str, str] | None = None,
        key: str = "",
        **spec: Any,
    ) -> Array:
        """As `run`, for `size` jobs that differ in DROVER_ARRAY_INDEX."""
        check_names(self.run_array, spec, JOB_FIELDS)
        spec = self._job_spec(command, slots, image, env, {"array_limit": max_concurrent} | spec)
        response = self._submit("SubmitJob", spec=spec, array_size=size, idempotency_key=key)
        return self.array(response["array"])

    def sweep(
        self,
        command: Command,
        params: Mapping[str, sweeps.Param],
        *,
        metric: str,
        maximize: bool = False,
        trials: int | None = None,
        searcher: str = "",
        early_stop: bool = False,
        max_concurrent: int | None = None,
        metric_pattern: str = "",
        reads_hparams: bool = False,
        seed: int | None = None,
        name: str = "",
        slots: float = 1,
        image: str = "",
        env: Mapping[str, str] | None = None,
        config: Mapping[str, Any] | None = None,
        key: str = "",
        **options: Any,
    ) -> Experiment:
        """Searches over the values that replace {{NAME}} in the command, as drover sweep does.

        `config` is laid over the experiment file, section by section. Further arguments are as for
        `apply`.
        """
        check_names(self.sweep, options, APPLY_FIELDS)
        words, variables = _words(command), [f"{k}={v}" for k, v in (env or {}).items()]
        if searcher != "external":
            names = [*params, *["generation"] * (searcher == "pbt")]
            sweeps.check_placeholders(words + variables, names, reads_hparams)
        section = sweeps.searcher_section(params, searcher, trials, early_stop)
        section |= {"metric": metric, "smaller_is_better": not maximize}
        file: dict[str, Any] = {
            "name": name or " ".join(as_list(command))[:60],
            "entrypoint": words,
            "max_restarts": 0,
            "hyperparameters": sweeps.hyperparameters(params, section["name"] == "grid"),
            "searcher": section
            | ({"max_concurrent_trials": max_concurrent} if max_concurrent else {}),
            "metrics": {"from_output": True, "pattern": metric_pattern or None},
            "resources": {"slots_per_trial": slots},
            "environment": {"image": image or None, "environment_variables": variables},
            "reproducibility": {"experiment_seed": seed},
        }
        for part, value in (config or {}).items():
            file[part] = file[part] | value if isinstance(file.get(part), dict) else value
        return self.experiment(self.apply(file, key=key, **options)[0])

    def rerun(
        self,
        ref: Reference,
        *,
        params: Mapping[str, Any] | None = None,
        command: Command | None = None,
        slots: float | None = None,
        image: str | None = None,
        env: Mapping[str, str] | None = None,
        failed: bool = False,
        key: str = "",
        **spec: Any,
    ) -> Job | Array:
        """Runs the same code again, with what is given changed. `failed` is for an array."""
        check_names(self.rerun, spec, JOB_FIELDS)
        fields = self._job_fields(spec)
        changed = [name for name in fields if name != "setup"]
        changed += [f"setup.{name}" for name in fields.get("setup", {})]
        within = {"container.command": command, "container.image": image, "resources.slots": slots}
        changed += [f"roles.{path}" for path, value in within.items() if value is not None]
        role = _role(command or [], slots or 0, image or "", env)
        rerun = {"reference": str(ref), "changed": changed, "only_failed": failed}
        response = self._submit(
            "SubmitJob",
            spec={"roles": [role]} | fields,
            rerun=rerun | {"hparams_json": to_json(params) if params else ""},
            idempotency_key=key,
        )
        return (
            self.array(response["array"])
            if response["array"]
            else self.job(response["references"][0])
        )

    def apply(
        self,
        file: PathLike | Mapping[str, Any],
        *,
        key: str = "",
        **options: Any,
    ) -> list[str]:
        """Submits every document of a file, or one given as a dict, and returns the references.

        Further arguments are `context`, `requirements`, `setup`, `inputs`, `after`, and fields of
        ApplyRequest such as `workspace` or `dry_run`.
        """
        check_names(self.apply, options, APPLY_FIELDS)
        if isinstance(file, Mapping):
            name, content = "<dict>", to_json(file).encode()
        else:
            name, content = os.fspath(file), Path(file).read_bytes()
        response = self._submit(
            "Apply",
            file_name=name,
            content=base64.b64encode(content).decode(),
            idempotency_key=key,
            **self._job_fields(options),
        )
        return list(response["references"])

    def job(self, ref: int | str) -> Job:
        """By its number, its reference, or a manifest's name such as "tfjob/mnist"."""
        number = str(ref).removeprefix("job/").removeprefix("trial/")
        if not number.isdigit():
            number = self.call("GetObject", key=ref).get("job", {}).get("job_id")
        if not number:
            raise ValueError(f"{ref} is not a job")
        return Job(self._connection, int(number))

    def experiment(self, ref: int | str) -> Experiment:
        return Experiment(self._connection, int(str(ref).removeprefix("experiment/")))

    def array(self, ref: int | str) -> Array:
        return Array(self._connection, int(str(ref).removeprefix("array/")))

    def jobs(self, **where: Any) -> Iterator[Job]:
        """The newest first.

        Arguments are `mine`, `phase`, `name`, `since`, and fields of Filter such as `label`.
        """
        where = self._filter(self.jobs, where)
        found = each_of(self._connection, "ListJobs", "jobs", filter=where, descending=True)
        return (self.job(each["id"]) for each in found)

    def experiments(self, **where: Any) -> Iterator[Experiment]:
        """As `jobs`."""
        where = self._filter(self.experiments, where)
        found = each_of(
            self._connection, "ListExperiments", "experiments", filter=where, descending=True
        )
        return (self.experiment(each["id"]) for each in found)

    def compare(self, *refs: Reference, **where: Any) -> list[Row]:
        """Rows for pandas.DataFrame, one for each job or trial, the oldest first.

        They have columns such as "hparams.lr" and "validation/loss". Without references, it gives
        all that `where` selects, as in `jobs`.
        """
        return runs_of(self._connection, list(map(str, refs)), self._filter(self.compare, where))

    def kill(self, **where: Any) -> list[str]:
        """Cancels the experiments and jobs that `where` selects, and returns their references."""
        return control_each(self._select(self.kill, where)[::-1], "ACTION_CANCEL")

    def pause(self, **where: Any) -> list[str]:
        """As `kill`."""
        return control_each(self._select(self.pause, where)[::-1], "ACTION_PAUSE")

    def resume(self, **where: Any) -> list[str]:
        """As `kill`."""
        return control_each(self._select(self.resume, where), "ACTION_RESUME")

    def _select(self, method: Callable[..., Any], where: Row) -> list[Work]:
        where = self._filter(method, where)
        if not any(where.values()):
            raise ValueError("say which, as with mine=True, label= or phase=")
        where["phases"] = where["phases"] or [f"PHASE_{name.upper()}" for name in UNFINISHED]
        searches = each_of(self._connection, "ListExperiments", "experiments", filter=where)
        jobs = each_of(self._connection, "ListJobs", "jobs", filter=where, without_trials=True)
        return [*(self.experiment(x["id"]) for x in searches), *(self.job(x["id"]) for x in jobs)]

    def _filter(self, method: Callable[..., Any], where: Row) -> Row:
        check_names(method, where, FILTER_FIELDS)
        fields = dict(where)
        if fields.pop("mine", False):
            fields["owner"] = self.call("GetCluster")["user"]
        if "name" in fields:
            fields["text"] = fields.pop("name")
        if isinstance(fields.get("since"), (datetime, timedelta)):
            fields["since"] = moment(fields["since"]).isoformat()
        names = as_list(fields.pop("phase", []))
        fields["phases"] = [*fields.get("phases", []), *(f"PHASE_{x.upper()}" for x in names)]
        return fields

    def _job_spec(
        self, command: Command, slots: float, image: str, env: Mapping[str, str] | None, spec: Row
    ) -> Row:
        return {"roles": [_role(command, slots, image, env)]} | self._job_fields(spec)

    def _job_fields(self, arguments: Row) -> Row:
        """Converts what JobSpec and ApplyRequest have in common, and uploads the context."""
        fields = {name: value for name, value in arguments.items() if value is not None}
        if "after" in fields:
            fields["after"] = list(map(str, as_list(fields["after"])))
        if isinstance(inputs := fields.get("inputs"), Mapping):
            fields["inputs"] = [{"name": k, "reference": str(v)} for k, v in inputs.items()]
        if isinstance(fields.get("setup"), str):
            fields["setup"] = {"command": fields["setup"]}
        if "requirements" in fields:
            content = _requirements(
                Path(fields.pop("requirements")), Path(fields.get("context", ""))
            )
            fields["setup"] = fields.get("setup", {}) | {"requirements": content}
        if "context" in fields:
            folder = Path(fields.pop("context"))
            archive, left_out = pack(folder)
            fields["context_digest"] = self._connection.call("UploadContext", archive)["digest"]
            fields["provenance"] = read_provenance(folder, left_out)
        return fields

    def _submit(self, method: str, **fields: Any) -> Row:
        response = self.call(method, **fields)
        for warning in response["warnings"]:
            warnings.warn(warning, stacklevel=3)
        return response
