import pytest

from training.reports import figures
from training.reports.report import Figure


@pytest.fixture
def blank_figures(monkeypatch):
    """Drawing is most of a report's time. A module's fixtures come first, and still draw."""
    monkeypatch.setattr(figures, "draw", lambda title, *_, **__: Figure(title, "<svg/>"))
