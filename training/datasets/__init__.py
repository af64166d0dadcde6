"""Research databases and FHIR exports, read into `Case`s one day at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path

from fhir_mapping.export.files import list_files
from fhir_mapping.site import Site
from scoring.errors import InputError
from training.datasets.case import Case
from training.datasets.clif import read_clif
from training.datasets.database import Database, open_database
from training.datasets.eicu import read_eicu
from training.datasets.fhir import read_fhir
from training.datasets.files import find_tables
from training.datasets.mimic import read_mimic

__all__ = ["Case", "read_cases", "table_reader"]

# Any one of these tells the layout, so that a folder that lacks another can be told which.
_LAYOUTS = (
    ({"icustays", "chartevents", "labevents", "diagnoses_icd"}, read_mimic),
    ({"lab", "nursecharting", "vitalperiodic", "pasthistory"}, read_eicu),
    ({"clif_adt", "clif_hospitalization", "clif_vitals", "clif_labs"}, read_clif),
)


def read_cases(path: Path, site: Site | None = None, last_day: int = 1) -> Iterator[Case]:
    """Yield day 1 of every ICU stay, each followed by its later whole days up to `last_day`.

    The data is eICU, MIMIC-III, MIMIC-IV, CLIF or FHIR. `site` is for FHIR alone.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if read := table_reader(path):
        with open_database(path, last_day) as database:
            yield from read(database)
        return
    try:
        files = list_files([path])
    except InputError as error:
        raise InputError(f"{error}, nor tables of eICU, MIMIC or CLIF") from None
    yield from read_fhir(files, site or Site(), last_day)


def table_reader(path: Path) -> Callable[[Database], Iterator[Case]] | None:
    """Return the reader for a folder of research tables, or None if it is not one."""
    tables = find_tables(path)
    readers = [read for telling, read in _LAYOUTS if not telling.isdisjoint(tables)]
    if len(readers) > 1:
        raise InputError(
            f"{path} holds more than one of eICU, MIMIC and CLIF: name the folder of one"
        )
    return readers[0] if readers else None
