"""Prints each figure beside its baseline from the same run."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks import exports, hooks, new_notes, traffic
from benchmarks.figures import Figure


def _notes(folder, peer):
    from benchmarks import notes

    return notes.figures(folder)


def _evaluation(folder, peer):
    from benchmarks.evaluation import bootstrap_seconds

    ours, loop = bootstrap_seconds(resamples=100)
    yield Figure("Evaluation, 100 resamples of 30,000 rows", ours, "a scikit-learn loop", loop, 10)


def _features(folder, peer):
    from benchmarks import features

    return features.figures(folder)


PARTS = {
    "hooks": hooks.figures,
    "exports": exports.figures,
    "traffic": traffic.figures,
    "features": _features,
    "new-notes": new_notes.figures,
    "notes": _notes,
    "evaluation": _evaluation,
}
USUAL_PARTS = [name for name in PARTS if name != "traffic"]
"""Traffic takes long to simulate, and its counts do not depend on the machine."""


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--peer", help="A Python that has HealthChain.")
def main(parts, peer):
    for name in parts or USUAL_PARTS:
        with TemporaryDirectory() as folder:
            for figure in PARTS[name](Path(folder), peer):
                click.echo(figure)


main()
