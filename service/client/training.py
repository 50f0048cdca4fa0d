"""Datasets, training and schedules."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from whytree.core.model.edits import Edit, read_edits
from whytree.service.client.connection import OnProgress, Ref, key_or_new, route
from whytree.service.client.registry import LIVE, RegistryCalls
from whytree.service.client.serialization import json_rows, orders_of, upload_of
from whytree.service.schemas.datasets import Dataset
from whytree.service.schemas.jobs import Job
from whytree.service.schemas.registry import ChangedDecisions, Version
from whytree.service.schemas.training import Schedule


class TrainingCalls(RegistryCalls):
    def upload(
        self,
        table: Any,
        name: str | None = None,
        *,
        on_progress: Callable[[int], object] | None = None,
        **options: Any,
    ) -> Dataset:
        """Store a table: a path, a file's bytes, a data frame or a list of rows.

        `options` are the reader's, with those that name columns as dicts. `on_progress` is told
        how many bytes have been sent.
        """
        with upload_of(table) as upload:
            upload.on_progress = on_progress
            options["types"] = upload.types | dict(options.get("types") or {})
            for option in ("types", "formats"):
                options[option] = [":".join(pair) for pair in (options.get(option) or {}).items()]
            for option in ("missing_codes", "first_years"):
                options[option] = [
                    f"{column}:{item}"
                    for column, items in (options.get(option) or {}).items()
                    for item in (items if isinstance(items, list | tuple | set) else [items])
                ]
            how = {"content": upload, "params": {"name": name, **options}, "patient": True}
            return self._call(Dataset, "POST", route("datasets"), **how)

    def datasets(self, name: str | None = None) -> Iterator[Dataset]:
        """Newest first."""
        return self._pages(Dataset, route("datasets"), {"name": name})

    def dataset(self, dataset_id: str) -> Dataset:
        return self._call(Dataset, "GET", route("datasets", dataset_id))

    def dataset_rows(self, dataset_id: str) -> Iterator[dict[str, Any]]:
        """The rows as they were understood."""
        return self._pages(dict, route("datasets", dataset_id, "rows"), {"limit": 1000})

    def delete_dataset(self, dataset_id: str) -> None:
        self.request("DELETE", route("datasets", dataset_id))

    def train(
        self,
        model: str,
        table: Any = None,
        *,
        target: str,
        on_progress: OnProgress | None = None,
        **fields: Any,
    ) -> Version:
        """Upload a table, train on it, and wait. `fields` are a job's, such as `params`."""
        job = self.start_training(model, table, target=target, **fields)
        return self._trained(model, job, on_progress)

    def retrain(
        self, model: str, table: Any = None, *, on_progress: OnProgress | None = None, **fields: Any
    ) -> Version:
        """Train by the live version's recipe, on a new table or else on its own, and wait."""
        return self._trained(model, self.start_retraining(model, table, **fields), on_progress)

    def start_training(self, model: str, table: Any = None, **fields: Any) -> Job:
        return self._submit(route("models", model, "jobs"), table, **_with_orders(table, fields))

    def start_retraining(self, model: str, table: Any = None, **fields: Any) -> Job:
        return self._submit(route("models", model, "retrain"), table, **_with_orders(table, fields))

    def edit(
        self,
        model: str,
        version: int,
        edits: Iterable[Edit | Mapping[str, Any]],
        validation: Any = None,
        *,
        on_progress: OnProgress | None = None,
        **fields: Any,
    ) -> Version:
        """Make a version with these edits of a tree, and wait. `validation` is a table."""
        job = self.start_editing(model, version, edits, validation, **fields)
        return self._trained(model, job, on_progress)

    def start_editing(
        self,
        model: str,
        version: int,
        edits: Iterable[Edit | Mapping[str, Any]],
        validation: Any = None,
        **fields: Any,
    ) -> Job:
        fields["edits"] = [edit.model_dump(exclude_none=True) for edit in read_edits(edits)]
        if validation is not None:
            stored = validation if isinstance(validation, Dataset) else self.upload(validation)
            fields["validation_dataset_id"] = stored.id
        return self._submit(route("models", model, "versions", version, "edits"), None, **fields)

    def measure(
        self,
        model: str,
        table: Any,
        version: Ref = LIVE,
        *,
        on_progress: OnProgress | None = None,
        **fields: Any,
    ) -> Version:
        """Give a published version a table, and wait for the version with its figures.

        `fields` are `target`, `held_out`, `monitor`, `monitor_groups` and `weight`.
        """
        job = self.start_measuring(model, table, version, **fields)
        return self._trained(model, job, on_progress)

    def start_measuring(self, model: str, table: Any, version: Ref = LIVE, **fields: Any) -> Job:
        return self._submit(route("models", model, "versions", version, "measure"), table, **fields)

    def changed_decisions(
        self, model: str, candidate: Ref, table: Any, base: Ref = LIVE, **fields: Any
    ) -> ChangedDecisions:
        """The rows of a table on which two versions decide differently. Nothing is recorded."""
        path = route("models", model, "compare")
        job = self._submit(path, table, base=base, candidate=candidate, **fields)
        return ChangedDecisions.model_validate(self.wait(job).result)

    def schedules(self, model: str) -> Iterator[Schedule]:
        return self._pages(Schedule, route("models", model, "schedules"))

    def save_schedule(
        self, model: str, name: str, *, cron: str, dataset_name: str, **fields: Any
    ) -> Schedule:
        request = {"cron": cron, "dataset_name": dataset_name, **fields}
        return self._call(Schedule, "PUT", route("models", model, "schedules", name), request)

    def delete_schedule(self, model: str, name: str) -> None:
        self.request("DELETE", route("models", model, "schedules", name))

    def _submit(
        self, path: str, table: Any, idempotency_key: str | None = None, **fields: Any
    ) -> Job:
        key = key_or_new(idempotency_key)
        if table is not None:
            fields["dataset_id"] = (table if isinstance(table, Dataset) else self.upload(table)).id
        if fields.get("rows") is not None:
            fields["rows"] = json_rows(fields["rows"])
        return self._call(Job, "POST", path, fields, idempotency_key=key)

    def _trained(self, model: str, job: Job, on_progress: OnProgress | None) -> Version:
        number = self.wait(job, on_progress=on_progress).version
        assert number is not None
        return self.version(model, number)


def _with_orders(table: Any, fields: dict[str, Any]) -> dict[str, Any]:
    """A dataset keeps no order of categories, so a frame's go in the job. The caller's own win."""
    params = dict(fields.get("params") or {})
    if (own := params.get("ordered", {})) is None or not (orders := orders_of(table)):
        return fields
    return fields | {"params": params | {"ordered": orders | dict(own)}}
