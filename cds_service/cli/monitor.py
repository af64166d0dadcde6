"""`icu-risk monitor`: how the risks have held up over time."""

from contextlib import closing
from pathlib import Path

import click
from msgspec.structs import asdict

from cds_service.cli.reports import out_option, show
from cds_service.cli.sources import Source, with_source

DRIFT_FOUND = 3


@click.command(context_settings={"show_default": True})
@with_source
@out_option("monitoring")
@click.option("--period", type=click.Choice(["week", "month", "quarter", "year"]), default="month")
def monitor(source: Source, out: Path, period: str) -> None:
    """Report on the risks over time, and exit with 3 if something has recently broken.

    With no DATA, the store's risks are measured as they were given, against outcomes that are read
    with the service's own credentials. DATA is a FHIR export, CLIF, eICU or MIMIC to score now.
    """
    from cds_service.service import open_store
    from training.site.monitoring import monitor_report

    sample, cards = source.sample(source.settings.assessor() if source.data else None), None
    if not source.data:
        with closing(open_store(source.settings)) as store, store.read() as tx:
            cards = [
                asdict(card) | {"at": day}
                for card in tx.cards.responses()
                if source.covers(day := source.day(card.at), day)
            ]
    report, drift = monitor_report(sample, period, cards, source.settings.site.checked_inputs)
    show(report, out)
    if drift:
        raise SystemExit(DRIFT_FOUND)
