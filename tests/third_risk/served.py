"""Run by `test_third_risk.py` in a copy of the source to which the toy risk was added."""

import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import icu_risk
from cds_service.reports.ward_table import WARD_COLUMNS
from cds_service.shown import what_to_show
from scoring.risks import RISKS
from tests import resources as r
from tests.ehr import HOOK, SEPTIC_SHOCK, prefetched_call, record_of, service_client, stored

folder, now = Path(sys.argv[1]), datetime.now(UTC)
about = {
    "subject": r.ref(f"Patient/{SEPTIC_SHOCK}"),
    "effectiveDateTime": (now - timedelta(hours=12)).isoformat(),
}
record = [*record_of(SEPTIC_SHOCK), r.observation("19123-9", 3, "mg/dL", **about)]
unread = r.observation("19123-9", "clotted", **about)
[result] = icu_risk.score(r.bundle(*record, unread, timestamp=now.isoformat()))
with service_client(folder, no_auth=True, cards={"toy_warning": 0.7}) as client:
    with stored(client) as tx:
        earlier = tx.assessments.of_patient(SEPTIC_SHOCK)[0].assessment
    shown = what_to_show([earlier], client.application.extensions["service"].settings.cards, now)
    card = client.post(HOOK, json=prefetched_call(SEPTIC_SHOCK, record)).json["cards"][-1]
    page = client.get(card["links"][0]["url"], follow_redirects=True)
    seen = {
        "json": result.to_dict()["toy"],
        "csv": result.to_row()["toy_risk"],
        "card": card,
        "page": page.text,
        "committee": client.get("/source-attributes").text,
        "ward": list(WARD_COLUMNS),
        "earlier": [risk.key for risk in shown.estimates],
        "added": shown.risks[RISKS[-1]].cause,
    }
print(json.dumps(seen))
