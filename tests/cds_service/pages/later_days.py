"""Any day of one stay."""

from scoring.builder import ChartBuilder
from scoring.variables import Variable
from tests.cds_service.pages.hospital import LABS, chart_of
from tests.charts import NORMAL, at


def day_of(day, **readings):
    """A builder with enough for every score. A reading of None is left out."""
    chart = ChartBuilder(chart_of().stay, at(24 * day + 1), day)
    chart.sources_declared = True
    for name, value in (NORMAL | LABS | readings).items():
        if value is not None:
            chart.add_reading(Variable(name), at(24 * day - 22), value, f"Observation/{name}-{day}")
    return chart
