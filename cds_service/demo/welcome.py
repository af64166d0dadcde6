"""What the demo says in the terminal once it is up."""

import webbrowser
from threading import Event
from urllib.parse import urlencode

from rich.console import Console, Group
from rich.markdown import Markdown
from rich.panel import Panel
from rich.text import Text

from cds_service.demo.cases import cases
from cds_service.demo.client import USERS, DemoClient
from cds_service.schedule.scheduler import Scheduler
from cds_service.service import Service
from cds_service.settings import SANDBOX


def welcome(service: Service, open_browser: bool) -> None:
    stopped = Event()
    service.on_close(stopped.set)
    try:
        _open_the_ward(service, open_browser, stopped)
    except Exception:
        if not stopped.is_set():  # after Ctrl-C, the work in hand is bound to fail
            raise


def _open_the_ward(service: Service, open_browser: bool, stopped: Event) -> None:
    """The ward is scored first, so that it is full when it opens."""
    first_round = Scheduler(service)
    service.on_close(first_round.shutdown)
    first_round.run_once()
    if stopped.is_set():
        return
    service.on_close(Scheduler(service).start().shutdown)
    url, console = service.settings.public_url, Console(highlight=False, markup=False)
    patient, case = next(iter(cases().items()))
    cards = DemoClient(url).patient_view(patient, USERS["a"]).cards
    console.print(f"\nCards for {patient} ({case.story.lower()}), from a patient-view call:\n")
    for card in cards:
        body = Group(Text(card.summary, style="bold"), "", Markdown(card.detail or ""))
        title = Text(f"{card.indicator} · {card.source.label}")
        colour = "yellow" if card.indicator == "warning" else "cyan"
        width = min(console.width, 124)
        console.print(
            Panel(body, title=title, title_align="left", border_style=colour, width=width)
        )
    console.print(f"\nThe synthetic ward:\n  {url}/ward\n")
    console.print(f"The CDS Hooks sandbox:\n  {sandbox_url(url, patient)}\n", soft_wrap=True)
    console.print("Press Ctrl-C to stop.")
    if open_browser and console.is_terminal:
        webbrowser.open(f"{url}/ward")


def sandbox_url(url: str, patient: str) -> str:
    wanted = {
        "serviceDiscoveryURL": f"{url}/cds-services",
        "fhirServiceUrl": f"{url}/fhir",
        "patientId": patient,
    }
    return f"{SANDBOX}/?{urlencode(wanted, safe=':/')}"
