from msgspec.structs import replace

from scoring.chart import Note, Section
from tests.training.demos import demo_cases
from training.tables.stays import feature_table, notes_of


def test_a_table_keeps_the_icus_own_note_even_if_that_is_empty():
    ward = {Section.CHIEF_COMPLAINT: "DKA"}
    arrest = Note({Section.ASSESSMENT: "Cardiac arrest"})
    notes = [None, Note(ward), Note(ward, (), arrest), Note(ward, (), Note({}))]
    case = next(iter(demo_cases("mimic-iv-demo")))
    cases = [replace(case, chart=replace(case.chart, note=n)) for n in notes]
    assert notes_of(feature_table(cases)) == notes
