"""Time and memory to read an enlarged copy of an open demo into a feature table.

python benchmarks/datasets.py DEMO_FOLDER COPIES
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from training.datasets import read_cases
from training.datasets.files import find_tables
from training.tables.stays import feature_table

IDS = {
    "patientunitstayid",
    "patienthealthsystemstayid",
    "subject_id",
    "hadm_id",
    "icustay_id",
    "stay_id",
    "patient_id",
    "hospitalization_id",
}


def enlarge(demo: Path, copies: int, folder: Path) -> None:
    """Each copy's patients get new ids. The files are CSV, as the databases are published."""
    for name, path in find_tables(demo).items():
        source = duckdb.sql(
            f"FROM '{path}'"
            if path.suffix == ".parquet"
            else f"""FROM read_csv('{path}', all_varchar = true, quote = '"', escape = '"')"""
        )
        if ids := IDS.intersection(source.columns):
            renumbered = ", ".join(f"{id}::BIGINT * {copies} + copy AS {id}" for id in ids)
            duckdb.sql(
                f"SELECT source.* REPLACE ({renumbered}) FROM source, range({copies}) AS _(copy)"
            ).write_csv(str(folder / f"{name}.csv"))


def main(demo: Path, copies: int) -> None:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with ProcessPoolExecutor(1) as elsewhere:  # so that its memory is not counted
            elsewhere.submit(enlarge, demo, copies, folder).result()
        size = sum(path.stat().st_size for path in folder.iterdir())
        began = time.process_time()
        table = feature_table(read_cases(folder))
        seconds = time.process_time() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(
        f"{len(table):,} stays from {size / 1e9:.1f} GB of CSV: {seconds:.0f} s of CPU,"
        f" {peak / 1e9:.2f} GB of memory at most, table {table.estimated_size('gb'):.2f} GB"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
