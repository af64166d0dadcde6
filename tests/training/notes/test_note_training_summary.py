from math import nan
from types import SimpleNamespace

from cds_service.cli import train_notes
from scoring.notes.link import FittedLink
from training.stats.metrics import Difference, Estimate


def test_a_model_that_earned_no_weight_is_described_in_words(tmp_path, monkeypatch, capsys):
    manifest = SimpleNamespace(link=FittedLink(mean=0.5, weight=0.0))
    monkeypatch.setattr(train_notes, "read_manifest", lambda folder: manifest)
    figures = {
        "with_note": {"auroc": Estimate(0.8, 0.6, 0.9)},
        "gain_from_note": {"auroc": Difference(0.0, nan, nan, nan)},
    }
    train_notes._show({"measured_on": {"stays": 58, "deaths": 6}, "figures": figures}, tmp_path)
    assert capsys.readouterr().out.splitlines()[1:4] == [
        "  with note       auroc 0.800 (0.600 to 0.900)",
        "  gain from note  auroc 0.000",
        "The note's weight is 0, from 0 (ignored) to 1 (the paper's).",
    ]
