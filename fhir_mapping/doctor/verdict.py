"""Whether a site is ready, and what to do next, with what matters most to the scores first."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fhir_mapping.chart.issues import DropReason
from fhir_mapping.doctor.map_rows import MapRow
from fhir_mapping.doctor.report import Coverage, SiteReport
from fhir_mapping.doctor.unmatched import CODE_MAP, ICU_UNITS, PILOT_UNITS
from fhir_mapping.site import Site
from scoring.chart import AIRWAY_CONCEPTS, NOT_SEEN, Source
from scoring.feeds.check import Finding
from scoring.feeds.inputs import INPUTS, Input

ENOUGH_STAYS = 20
"""A third of stays are ventilated, so twenty in a row are not about 3 times in 10,000."""
TOLERATED = 0.05
"""Every feed has a few odd rows. They leave a range or no number, and never a wrong one."""
NEAR_USUAL = 2 / 3
"""A source with less than this part of the open data's share may be sent only in part."""
MOST_NAMED = 5
_FEED_FAULTS = {
    DropReason.NO_UNIT: "give the code's `unit` in the map",
    DropReason.UNKNOWN_UNIT: "send a UCUM unit, or `ignore` a code that is something else",
    DropReason.CONFLICTING_CODES: "map the local code, which then decides",
    DropReason.NO_TIME: "send the time of each row",
    DropReason.DATE_ONLY: "send the time of each row",
}


class Step(NamedTuple):
    text: str
    setting: str = ""
    """A line to paste under `[site]`."""
    needed: bool = True
    """The site is not ready until it is done. The other steps are advice."""


def next_steps(report: SiteReport, site: Site) -> list[Step]:
    steps = [
        *_stays(report, site),
        *_map(report),
        *_inputs(report, site),
        *_doubts(report, site),
        *_settings(report),
    ]
    return sorted(steps, key=lambda step: not step.needed)


def is_ready(steps: Iterable[Step]) -> bool:
    return not any(step.needed for step in steps)


def _stays(report: SiteReport, site: Site) -> Iterator[Step]:
    if report.icu_units:
        units = _toml(ICU_UNITS, [*site.icu_units, *report.icu_units])
        yield Step("These units are named like ICUs. If they are adult ICUs:", units, False)
    if not report.outcomes:
        yield Step("No ICU stay was found. Map the ICUs' Location type to `icu`, or set icu_units.")
    elif report.stays < ENOUGH_STAYS:
        yield Step(
            f"The sample is too small to tell. It takes {ENOUGH_STAYS} adults' stays past hour 24: "
            "raise --sample, name more with --patient, or give an export."
        )
    if report.unavailable:
        text = f"{_stays_of(report.unavailable)} could not be read in full: see Problems."
        yield Step(text, needed=report.unavailable > TOLERATED * report.stays)


def _map(report: SiteReport) -> Iterator[Step]:
    """A site has only so many codes, so each must be decided. New wordings never stop coming."""
    if names := report.unsearchable_code_status:
        yield Step(
            f"No search finds a code status charted as {_some(names)}, so comfort care could be "
            "missed. --map FILE writes such rows first: check each one's concept, and name the "
            "file as code_map. The EHR must send each as an Observation with a code of its own."
        )
    rows = [row for row in report.unmapped if row.would_gain]
    if rows:
        has_codes = not all(row.is_answer for row in rows)
        yield Step(
            f"Decide {_some(row.display or row.code for row in rows)}. They withhold a risk, or "
            f"leave it in doubt, for {_stays_of(report.would_gain)}. --map FILE writes them first: "
            "give each a concept or `ignore`, and name the file as code_map.",
            needed=has_codes or report.would_gain > TOLERATED * report.stays,
        )
    if count := sum(row.would_gain is None for row in report.unmapped):
        text = f"{count} unknown codes resemble no input, and are not read. Skim them in the map."
        yield Step(text, needed=False)


def _inputs(report: SiteReport, site: Site) -> Iterator[Step]:
    """Nothing is proposed as missing from the EHR while a row that may hold it is undecided."""
    odd = [each for each in report.coverage if _is_odd(each, report.stays)]
    for each in odd:
        input_ = INPUTS[each.key]
        found = each.comparison.in_words(input_.label, input_.unit, "in the open ICU data")
        mend = f"Without it: {input_.if_missing}. Look for its rows in the map."
        if each.comparison.finding is Finding.SHIFTED:
            mend = "Check its unit and its codes. If they are right, list it in unchecked_inputs."
        elif _has_candidate(each, report):
            mend = f"Without it: {input_.if_missing}. The rows under To decide may hold it."
        elif alike := [row.display for row in report.unmapped if _is_named_like(row, input_)]:
            mend += f" These are named like it: {_some(alike)}."
        yield Step(f"{found}. {mend}")
    rare = [
        each.key
        for each in odd
        if each.comparison.finding is not Finding.SHIFTED and not _has_candidate(each, report)
    ]
    if sources := [key for key in rare if key in list(Source)]:
        # The setting declares the other sources, so it must name all that were not seen.
        unseen = dict.fromkeys([*site.unsupplied, *sources, *report.unsupplied])
        text = f"Only if your EHR cannot send {_some(sources)}, have them count as unknown:"
        yield Step(text, _toml("unsupplied", unseen))
    if others := [key for key in rare if key not in sources and not INPUTS[key].is_required]:
        text = f"Only if that is how your ICU charts {_some(others)}, accept it:"
        yield Step(text, _toml("unchecked_inputs", [*site.unchecked_inputs, *others]))


def _is_odd(each: Coverage, stays: int) -> bool:
    """An input that no stay has is never passed, even where that may be chance."""
    is_absent = stays >= ENOUGH_STAYS and each.comparison.reference.found and not each.stays
    return each.is_checked and bool(is_absent or each.comparison.is_abnormal)


def _is_named_like(row: MapRow, input_: Input) -> bool:
    return not row.concept and input_.label.split()[0].casefold() in row.display.casefold().split()


def _has_candidate(each: Coverage, report: SiteReport) -> bool:
    concepts = AIRWAY_CONCEPTS if each.key == Source.VENTILATION else (each.key,)
    undecided = (DropReason.NOT_MAPPED, DropReason.NOT_UNDERSTOOD)
    return any(
        lost.concept.startswith(concepts) and lost.why in undecided for lost in report.dropped
    )


def _doubts(report: SiteReport, site: Site) -> Iterator[Step]:
    for each in report.in_doubt:
        if each.why in _FEED_FAULTS:
            mend = _FEED_FAULTS[DropReason(each.why)]
            text = f"{each.concept} is in doubt for {_stays_of(each.stays)} ({each.why}): {mend}."
            yield Step(text, needed=each.stays > TOLERATED * report.stays)
    if any(each.why == NOT_SEEN for each in report.in_doubt):
        yield from _silence(report, site)
    if report.unmapped_conditions:
        text = "List local diagnosis codes under [site.value_sets], or send ICD or SNOMED CT codes."
        yield Step(text, needed=False)


def _silence(report: SiteReport, site: Site) -> Iterator[Step]:
    """Say whether a chart with no sign of a source may be taken to have none."""
    sources = [each for each in report.coverage if each.key in list(Source)]
    if any(each.comparison.finding is not Finding.USUAL for each in sources):
        return
    text = "Ventilation, urine, diagnoses and vasopressors all arrive, yet a chart with none gets "
    if scarce := [
        INPUTS[each.key].label
        for each in sources
        if each.comparison.sample.share < NEAR_USUAL * each.comparison.reference.share
    ]:
        text += (
            f"a range. Fewer stays have {_some(scarce)} than in the open ICU data, so check some "
            "charts in the EHR. Set unsupplied only if what is missing here is missing there too."
        )
        yield Step(text, needed=False)
    else:
        text += "a range. If your EHR always sends them, say so:"
        yield Step(text, _toml("unsupplied", site.unsupplied), needed=False)


def _settings(report: SiteReport) -> Iterator[Step]:
    for each in report.unmatched_settings:
        if each.setting != CODE_MAP:
            text = f'"{each.entry}" in {each.setting} {each.remark}'
            yield Step(text, needed=each.setting in (ICU_UNITS, PILOT_UNITS))
    if codes := [each.entry for each in report.unmatched_settings if each.setting == CODE_MAP]:
        text = f"The map's {_some(codes)} match nothing here. Did a spreadsheet change a code?"
        yield Step(text, needed=False)


def _some(names: Iterable[str]) -> str:
    every = list(dict.fromkeys(names))
    more = f" and {len(every) - MOST_NAMED} more" if len(every) > MOST_NAMED else ""
    return ", ".join(f'"{name}"' for name in every[:MOST_NAMED]) + more


def _stays_of(count: int) -> str:
    return f"{count} stay{'s' * (count != 1)}"


def _toml(setting: str, texts: Iterable[str]) -> str:
    return f"{setting} = {json.dumps(list(texts), ensure_ascii=False)}"
