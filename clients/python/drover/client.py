from __future__ import annotations

import base64
import json
import os
import uuid
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Union

from .archives import pack
from .settings import connect
from .work import Experiment, Job, each_of

PathLike = Union[str, "os.PathLike[str]"]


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
        command: str | Sequence[str],
        *,
        slots: float = 1,
        image: str = "",
        context: PathLike | None = None,
        env: Mapping[str, str] | None = None,
        key: str = "",
        **spec: Any,
    ) -> Job:
        """Submits a command. A string is for a shell.

        Further arguments are fields of JobSpec, such as `name`, `pool` or `priority`. Submissions
        with the same `key`, from any process of one user, give the same job.
        """
        words = ["sh", "-c", command] if isinstance(command, str) else list(command)
        container = {"command": words, "image": image, "environment": dict(env or {})}
        role = {"container": container, "resources": {"slots": slots}, "may_span": True}
        spec = {"roles": [role], "context_digest": self._upload(context)} | spec
        [ref] = self._submit("SubmitJob", spec=spec, idempotency_key=key)
        return self.job(ref)

    def apply(
        self,
        file: PathLike | Mapping[str, Any],
        *,
        context: PathLike | None = None,
        key: str = "",
        **options: Any,
    ) -> list[str]:
        """Submits every document of a file, or one given as a dict, and returns the references.

        Further arguments are fields of ApplyRequest, such as `workspace` or `dry_run`.
        """
        if isinstance(file, Mapping):
            name, content = "<dict>", json.dumps(dict(file), indent=1).encode()
        else:
            name, content = os.fspath(file), Path(file).read_bytes()
        return self._submit(
            "Apply",
            file_name=name,
            content=base64.b64encode(content).decode(),
            context_digest=self._upload(context),
            idempotency_key=key,
            **options,
        )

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

    def jobs(self, **where: Any) -> Iterator[Job]:
        """The newest first. Arguments are fields of Filter, such as `owner` or `label`."""
        found = each_of(self._connection, "ListJobs", "jobs", filter=where, descending=True)
        return (self.job(each["id"]) for each in found)

    def experiments(self, **where: Any) -> Iterator[Experiment]:
        """As `jobs`."""
        found = each_of(
            self._connection, "ListExperiments", "experiments", filter=where, descending=True
        )
        return (self.experiment(each["id"]) for each in found)

    def _upload(self, context: PathLike | None) -> str:
        if context is None:
            return ""
        return str(self._connection.call("UploadContext", pack(Path(context)))["digest"])

    def _submit(self, method: str, **fields: Any) -> list[str]:
        response = self.call(method, **fields)
        for warning in response["warnings"]:
            warnings.warn(warning, stacklevel=3)
        return list(response["references"])
