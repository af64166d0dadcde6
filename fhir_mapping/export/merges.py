"""Which patients of an export are one person, by `Patient.link`."""

from collections import defaultdict

from fhir_mapping.r4.record import linked_ids
from fhir_mapping.r4.resources import Patient


class Merges:
    def __init__(self) -> None:
        self._replaced_by: dict[str, set[str]] = {}
        self._present: set[str] = set()

    def note(self, patient: Patient, aliases: dict[str, str]) -> None:
        self._present.add(patient.id)
        for former in linked_ids(patient, "replaces", aliases):
            self._replaced_by.setdefault(former, set()).add(patient.id)
        for successor in linked_ids(patient, "replaced-by", aliases):
            self._replaced_by.setdefault(patient.id, set()).add(successor)

    def update(self, later: "Merges") -> None:
        for patient, successors in later._replaced_by.items():
            self._replaced_by.setdefault(patient, set()).update(successors)
        self._present |= later._present

    def former_ids(self) -> dict[str, set[str]]:
        """Return the ids that were merged away, by the id of the record that survives them."""
        former = defaultdict(set)
        for patient in self._replaced_by:
            for survivor in self._survivors(patient):
                former[survivor].add(patient)
        return dict(former)

    def without_survivor(self) -> list[str]:
        """Return the replaced patients whose later record is missing, so that theirs is partial."""
        return [p for p in self._replaced_by if p in self._present and not self._survivors(p)]

    def _survivors(self, patient: str) -> set[str]:
        """There is none in a cycle, and there are several where the links disagree."""
        seen, reached = set[str](), {patient}
        while reached:
            seen |= reached
            reached = {new for old in reached for new in self._replaced_by.get(old, ())} - seen
        return {each for each in seen if each in self._present and each not in self._replaced_by}
