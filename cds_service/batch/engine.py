"""Scoring files, for `score` and `batch`: workers sort them by patient, and then score each."""

import sqlite3
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cds_service.batch.output import RowMaker
from cds_service.batch.pools import dask_map, local_map, usable_cores
from cds_service.batch.tally import Tally
from cds_service.batch.worker import PatientResult, PatientScorer
from cds_service.settings import Settings
from fhir_mapping import FileProblem
from fhir_mapping.export.files import list_files
from fhir_mapping.export.records import group_files
from scoring.errors import InputError

BYTES_WORTH_A_PROCESS = 2**20


class Engine:
    """`jobs` is a number of processes, and `dask` the address of a cluster that scores instead."""

    def __init__(
        self,
        settings: Settings,
        say: Callable[[str], None],
        jobs: int | None = None,
        dask: str | None = None,
    ) -> None:
        self.settings, self.assessor, self.say = settings, settings.assessor(), say
        self.tally = Tally()
        self._jobs, self._dask = jobs, dask

    def score(
        self,
        paths: Iterable[Path],
        as_row: RowMaker,
        skip: Container[str] = (),
        daily: bool = False,
    ) -> Iterator[PatientResult]:
        """Yield each patient's result, in order of id."""
        files, site, assessor = list_files(paths), self.settings.site, self.assessor
        models = assessor.models, self.settings.note_model, assessor.notes.version
        scorer = PatientScorer(version("icu-risk"), site, *models, as_row, datetime.now(UTC), daily)
        with (
            _failures_explained(),
            local_map(self._jobs or _processes_for(files)) as map_here,
            dask_map(self._dask) if self._dask else nullcontext(map_here) as map_patients,
        ):
            patients = group_files(files, site, self._report, map_pieces=map_here)
            yield from map_patients(scorer, (p for p in patients if p.patient_id not in skip))

    def rows(self, results: Iterable[PatientResult]) -> Iterator[dict[str, Any]]:
        """Yield the results' rows, and add the rest of them to `tally`."""
        for result in results:
            self.tally.add(result.tally)
            yield from result.rows

    def _report(self, problem: FileProblem) -> None:
        self.tally.failed += problem.is_damage
        self.say(str(problem))


def _processes_for(files: Iterable[Path]) -> int:
    """Return one for each core that may be used, or fewer for an input too small to need them."""
    worthwhile = sum(f.stat().st_size for f in files if f.is_file()) // BYTES_WORTH_A_PROCESS
    return max(1, min(worthwhile, usable_cores()))


@contextmanager
def _failures_explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise InputError(
            f"the files could not be grouped by patient: {error}; free some space in the folder"
            " for temporary files, or name another in TMPDIR"
        ) from error
    except ChildProcessError as error:
        raise InputError(f"scoring stopped, as {error}; a batch goes on if run again") from error
