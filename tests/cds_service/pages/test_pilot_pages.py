"""Pages show only what the mode and the pilot allow."""

import csv

from msgspec.structs import replace

from cds_service.settings.pilot import Mode
from scoring.wording import figures
from tests.cds_service.pages.hospital import SICK, chart_of, hospital_in, text_of
from tests.cds_service.pages.ward_rows import day_of, hours_in


def test_a_pilot_shows_only_its_units_and_risks_on_every_page_and_in_the_export(tmp_path):
    with hospital_in(
        tmp_path, mode="pilot", pilot={"units": ["East"], "risks": ["plos"]}
    ) as hospital:
        saved = hospital.admit(day_of(hours_in(26, unit="East"), 1, SICK))
        other = hospital.admit(chart_of({"patient": "p2", "unit": "West"}))
        pages = [hospital.launch(), hospital.view(saved), hospital.view(saved, "/sources")]
        pages.append(hospital.what_if(saved, gcs_min="6"))
        (row,) = csv.DictReader(hospital.browser.get("/ward.csv").text.splitlines())
        assert hospital.view(other).status_code == 403
        assert hospital.view(saved, "/family").status_code == 404
        hospital.admit(day_of(replace(saved.stay, unit="West"), 1, SICK))
        assert hospital.view(saved).status_code == 403
    for page in pages:
        assert page.status_code == 200
        assert "death in hospital" not in text_of(page).lower()
    assert "West" not in pages[0].text
    assert "1 more outside the pilot" in row["list_status"]
    assert row["plos_shown"] == figures.percent(saved.assessment.plos.risk)
    assert row["grace_icu_risk"] == row["grace_icu_points"] == row["grace_icu_shown"] == ""


def test_a_user_outside_the_pilot_is_told_so_and_sees_no_empty_ward(tmp_path):
    with hospital_in(tmp_path, mode="pilot", pilot={"users": ["Practitioner/8"]}) as hospital:
        saved = hospital.admit(chart_of())
        for page in (hospital.launch(), hospital.view(saved), hospital.launch(patient="p1")):
            assert (page.status_code, "not in use" in text_of(page)) == (403, True)


def test_silent_mode_closes_the_pages_that_were_open(tmp_path):
    with hospital_in(tmp_path) as hospital:
        saved = hospital.admit(chart_of())
        hospital.launch(patient="p1")
        hospital.service.settings = hospital.service.settings.model_copy(
            update={"mode": Mode.SILENT}
        )
        for path in (
            "/ward",
            "/ward.csv",
            f"/assessments/{saved.id}",
            f"/assessments/{saved.id}/note",
        ):
            assert hospital.browser.get(path).status_code == 403
