"""Small synthetic charts."""

from datetime import UTC, datetime, timedelta

from scoring.builder import ChartBuilder
from scoring.chart import Stay
from scoring.variables import Variable

START = datetime(2026, 3, 1, 8, tzinfo=UTC)
NORMAL = {"heart_rate": 72, "systolic": 120, "respiratory_rate": 16, "temperature": 37, "gcs": 15}


def at(hours):
    return START + timedelta(hours=hours)


def stay(**fields):
    return Stay(**{"patient": "p1", "encounter": "e1", "start": START, "age": 73} | fields)


def builder(icu_stay=None, **readings):
    """Each reading is a value, charted at hour 2, or a dict of values by hour."""
    chart = ChartBuilder(icu_stay or stay())
    chart.sources_declared = True
    for name, values in readings.items():
        for hour, value in (values if isinstance(values, dict) else {2: values}).items():
            chart.add_reading(Variable(name), at(hour), value, f"Observation/{name}-{hour}")
    return chart
