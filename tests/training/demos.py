"""The open demos, each read once for the whole test run."""

from functools import cache

from tests.parts import open_data
from training.datasets import read_cases
from training.tables.stays import feature_table


@cache
def demo_cases(name):
    return tuple(read_cases(open_data(name)))


@cache
def demo_table(name):
    return feature_table(demo_cases(name))
