"""The service as the demo runs it: on loopback, beside the synthetic ward, with no sign-in."""

import atexit
import shutil
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import chain

from flask import Flask

from cds_service.app import create_app
from cds_service.demo import ehr, fhir, ward
from cds_service.settings import Settings, load_settings
from cds_service.settings.cards import Consult

HOST = "127.0.0.1"


def demo_settings(port: int, other_servers: Sequence[str] = ()) -> Settings:
    """Variables can still choose the models, but cannot point the demo at a real store or EHR."""
    url = f"http://{HOST}:{port}"
    own = {"url": f"{url}/fhir", "demo_data": True, "census": ward.CENSUS}
    return load_settings(
        public_url=url,
        database_url=None,
        erasure_log=None,
        demo=True,
        no_auth=True,
        issuers=[],
        fhir_servers=[own, *({"url": other, "demo_data": True} for other in other_servers)],
        pages={"session_minutes": 720},
        cards={
            "suggestions": {c: {"system": "urn:icu-risk:synthetic", "code": c} for c in Consult}
        },
    )


def create_demo(settings: Settings) -> Flask:
    """The store is made afresh, and is deleted when the process ends."""
    folder = tempfile.mkdtemp(prefix="icu-risk-demo-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    app = create_app(settings.model_copy(update={"database_url": f"sqlite:///{folder}/demo.db"}))
    base, now = settings.fhir_servers[0].url, datetime.now(UTC)
    resources = chain([ward.census()], *ward.patients(now).values())
    app.register_blueprint(fhir.endpoint(base, resources, now.isoformat()))
    app.register_blueprint(ehr.blueprint)
    return app
