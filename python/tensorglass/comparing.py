"""Models against targets, in this process or on any `concurrent.futures` executor."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any, Unpack

from . import _core
from ._files import Path, Source, is_path, lend_model, path_or_bytes
from .commands import _call
from .errors import Error
from .options import Options, _plain, _setting_text
from .report import Report

Sweeps = Mapping[str, Iterable[object]]
# The result of one row, as the core gives and takes it, and the notes on it.
_Computed = tuple[object, list[str]]


@dataclass(frozen=True)
class _Row:
    """All that a worker needs. Paths stay paths, and what was in memory travels with it."""

    model: str | bytes
    options: dict[str, Any]
    target: str
    settings: list[str]
    has_page: bool


def _compute(row: _Row) -> _Computed:
    notes: list[str] = []
    options = row.options | {"note": notes.append}
    model = lend_model("model", row.model, options)
    return _core.compare_row(model, row.target, row.settings, row.has_page, options), notes


def _asked(
    targets: Sequence[Path], sweeps: Sweeps
) -> tuple[list[str], list[tuple[str, list[str]]]]:
    if is_path(targets) or any(isinstance(values, str) for values in sweeps.values()):
        raise TypeError("targets, and the values of each sweep, are lists")
    fields = [
        (field, [_setting_text(value) for value in values]) for field, values in sweeps.items()
    ]
    return [os.fsdecode(target) for target in targets], fields


def _rows(
    model: Source, targets: Sequence[Path], sweeps: Sweeps, page: bool, options: Mapping[str, Any]
) -> list[_Row]:
    asked = _asked(targets, sweeps)
    plain = _plain(options)
    found = _core.comparison_rows(*asked, plain | {"_page": page})
    sent = {key: value for key, value in plain.items() if key not in ("note", "progress", "report")}
    own = path_or_bytes(model)
    return [_Row(own, sent, *row) for row in found]


def _join(
    rows: list[_Row],
    results: Iterator[_Computed],
    page: bool,
    options: Mapping[str, Any],
) -> Report:
    note = options.get("note") or logging.getLogger("tensorglass").warning
    done, told = [], set()
    for _ in rows:
        result, notes = next(results)
        done.append(result)
        for line in notes:
            if line not in told:
                told.add(line)
                note(line)
        if options.get("progress"):
            options["progress"]("Comparing", len(done), len(rows))
    name = rows[0].model if isinstance(rows[0].model, str) else "model"
    return _call(
        "join_rows", {"report": options.get("report"), "_page": page}, file=name, rows=done
    )


def _run_all(
    groups: list[tuple[list[_Row], Mapping[str, Any]]], executor: Executor | None, page: bool
) -> list[Report | Error]:
    rows = [row for group, _ in groups for row in group]
    futures: list[Future[_Computed]] = []
    reports: list[Report | Error] = []
    try:
        if executor:
            futures.extend(executor.submit(_compute, row) for row in rows)
        first = 0
        for group, options in groups:
            own = futures[first : first + len(group)]
            first += len(group)
            results = (future.result() for future in own) if executor else map(_compute, group)
            try:
                reports.append(_join(group, results, page, options))
            except Error as error:
                reports.append(error)
    finally:
        for future in futures:
            future.cancel()
    return reports


def compare(
    model: Source,
    targets: Sequence[Path],
    sweeps: Sweeps | None = None,
    *,
    executor: Executor | None = None,
    page: bool = True,
    **options: Unpack[Options],
) -> Report:
    """One model on several targets, each with every combination of `sweeps` that it has fields for.

    With an `executor`, each row is a task. Its workers need the same release of Tensorglass, and
    must find each path that is given; bytes, arrays and iterables are sent to them. A language
    model is timed in this process, and gets no page.
    """
    if isinstance(model, str | os.PathLike) and _core.is_language_model(path := os.fsdecode(model)):
        return Report(*_core.compare(path, *_asked(targets, sweeps or {}), _plain(options)))
    rows = _rows(model, targets, sweeps or {}, page, options)
    [report] = _run_all([(rows, options)], executor, page)
    if isinstance(report, Error):
        raise report
    return report


def study(
    models: Mapping[str, Source],
    targets: Sequence[Path],
    sweeps: Sweeps | None = None,
    *,
    executor: Executor | None = None,
    each: Mapping[str, Options] | None = None,
    page: bool = False,
    **options: Unpack[Options],
) -> dict[str, Report | Error]:
    """`compare` for many models by name, with all their rows given to the executor at once.

    `each` has further options by name, such as a model's `calib`. A model that no target can take
    gets its error in place of a report, so that it does not cost the others theirs.
    """
    each = each or {}
    if unknown := each.keys() - models.keys():
        raise TypeError(f"each names {sorted(unknown)}, which are not among the models")
    if "report" in options and len(models) > 1:
        raise TypeError("one report cannot hold several models; give each its own, in each")
    shared = {
        key: list(value) if isinstance(value, Iterator) else value for key, value in options.items()
    }
    fields = {
        field: values if isinstance(values, str) else list(values)
        for field, values in (sweeps or {}).items()
    }
    groups: list[tuple[list[_Row], Mapping[str, Any]]] = []
    for name, model in models.items():
        own = {**shared, **each.get(name, {})}
        groups.append((_rows(model, targets, fields, page, own), own))
    return dict(zip(models, _run_all(groups, executor, page), strict=True))
