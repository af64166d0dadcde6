"""What is kept, on SQLite and on PostgreSQL alike."""

# ruff: noqa: F401, F811 (fixtures)
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta, timezone

import msgspec
import pytest
from msgspec import Struct, field
from msgspec.structs import replace
from sqlalchemy import func, insert, select

from cds_service.store import (
    Feedback,
    Scope,
    StoredOutcome,
    StoreError,
    TrackedStay,
    removal,
    tables,
)
from cds_service.store.jobs import JobKind, LeaseLostError
from scoring.assessment import NoteModelKind, NoteScore
from scoring.chart import AdmissionType, Note, Section
from tests.cds_service.store.stores import (
    OURS,
    SERVER,
    THEIRS,
    assessor,
    chart,
    save,
    store,
    url,
)
from tests.charts import at, stay

NOTE = Note({Section.CHIEF_COMPLAINT: "Synthetic dyspnoea"}, ("DocumentReference/1",))
NOTE_SCORE = NoteScore(NoteModelKind.STARTER, 1.7, 0.2)
MINUTE = timedelta(minutes=1)


class Card(Struct):
    uuid: str
    indicator: str = "info"
    source: dict = field(default_factory=lambda: {"topic": {"code": "noScore"}})


class Login(Struct):
    user: str


def rows(store):
    with store.engine.connect() as db:
        counted = {
            name: db.scalar(select(func.count()).select_from(table))
            for name, table in tables.metadata.tables.items()
        }
    return {name: count for name, count in counted.items() if count}


def fill(store, patient, hour=24):
    """A row about the patient in every table that can hold one."""
    note = replace(NOTE, sources=(f"DocumentReference/{patient}",))
    saved = save(store, chart(stay(patient=patient), note=note), hour=hour)
    with store.write(at(hour)) as tx:
        tx.notes.put(note, "v1", NOTE_SCORE)
        tx.cards.show(saved, "Practitioner/1", [Card(patient)])
        tx.cards.give_feedback(OURS.tenant, Feedback(card=patient, outcome="accepted", at=at(hour)))
        tx.audit.record(OURS, "Practitioner/1", "cards", patient, saved.id)
        tx.ward.put(
            SERVER, TrackedStay(stay=saved.assessment.stay, on_ward=True, assessment_id=saved.id)
        )
        tx.outcomes.put(StoredOutcome(SERVER, patient, "e1", False, False, 2.5))
    return saved


def test_a_change_and_a_change_back_are_each_a_revision(store):
    first = save(store, chart())
    same = save(store, chart(stay(unit="Another unit", end=at(40))), hour=41)
    changed, back = save(store, chart(lactate=7), hour=42), save(store, chart(), hour=43)

    assert (same.id, same.scored_at, same.confirmed_at) == (first.id, at(24), at(41))
    assert [each.revision for each in (first, same, changed, back)] == [1, 1, 2, 3]
    assert len({first.id, changed.id, back.id}) == 3
    with store.read() as tx:
        assert tx.assessments.get(changed.id) == changed
        assert tx.assessments.chart(changed.id) == chart(lactate=7)
        assert list(tx.assessments.last_of_each_stay()) == [back]


def test_the_latest_is_only_for_the_same_scope_stay_and_models(store):
    saved, models = save(store, chart()), assessor().versions
    with store.write() as tx:
        latest = tx.assessments.latest
        assert latest(OURS, stay(name="Renamed"), models) == saved
        assert latest(THEIRS, stay(), models) is None
        assert latest(Scope(OURS.tenant, "https://other.example"), stay(), models) is None
        assert latest(OURS, stay(admission=AdmissionType.ELECTIVE), models) is None
        assert latest(OURS, stay(), models | {"plos": "newer"}) is None
        newer = replace(saved.assessment, models=models | {"plos": "newer"})
        assert tx.assessments.save(OURS, chart(), newer).revision == 2


def test_an_unavailable_result_supersedes_nothing(store):
    scored = save(store, chart())
    failed = save(store, chart(unreadable="the server timed out"), hour=25)
    assert failed.id != scored.id
    with store.read() as tx:
        assert tx.assessments.latest(OURS, stay(), assessor().versions) == scored
    assert save(store, chart(), hour=26).id == scored.id


def test_simultaneous_saves_make_one_revision(store):
    with ThreadPoolExecutor(8) as pool:
        saved = list(pool.map(lambda _: save(store, chart()), range(16)))
    assert len({each.id for each in saved}) == 1


def test_a_failed_transaction_keeps_nothing_and_quotes_nothing(store):
    marker, before = "MARKER".lower(), rows(store)
    with pytest.raises(StoreError) as raised, store.write() as tx:
        tx.assessments.save(OURS, chart(), assessor().assess(chart()))
        tx.audit.db.execute(insert(tables.audit), {"patient": marker})
    assert marker not in "".join(traceback.format_exception(raised.value))
    assert rows(store) == before


def test_feedback_counts_once_and_only_from_the_tenant_that_saw_the_card(store):
    saved = save(store, chart(), THEIRS)
    local = at(26).astimezone(timezone(timedelta(hours=-5)))
    dismissal = Feedback(card="c1", outcome="overridden", at=local, reason="known", comment="a\0b")
    other_topic = Card("c2", source={"topic": {"code": "prolongedStay"}})
    with store.write(at(25)) as tx:
        tx.cards.show(saved, "Practitioner/1", [Card("c1"), other_topic])
        assert not tx.cards.give_feedback("https://other.example", dismissal)
        assert not tx.cards.give_feedback(THEIRS.tenant, replace(dismissal, card="unknown"))
        assert tx.cards.dismissed(THEIRS, saved.stay, "Practitioner/1") == set()
        assert tx.cards.give_feedback(THEIRS.tenant, dismissal)
        assert tx.cards.give_feedback(THEIRS.tenant, dismissal)
    with store.read() as tx:
        assert tx.cards.feedback(saved.id) == [replace(dismissal, comment="a\ufffdb")]
        assert tx.cards.dismissed(THEIRS, saved.stay, "Practitioner/1") == {"c1"}
        assert tx.cards.dismissed(THEIRS, saved.stay, "Practitioner/2") == set()
        assert {r.card: r.reason for r in tx.cards.responses()} == {"c1": "known", "c2": None}
        assert msgspec.json.decode(tx.cards.shown(saved.id)[0].card, type=Card) == Card("c1")


def test_token_ids_sessions_and_the_secret(store):
    with store.write(at(0)) as tx:
        uses = [tx.tokens.first_use(issuer, "j1", at(1)) for issuer in ("a", "a", "b")]
        tx.sessions.put(key := "a key", Login("Practitioner/1"), at(1))
    assert uses == [True, False, True]
    with store.read(at(1)) as tx:
        assert tx.sessions.get(key, Login) is None
    with store.write(at(0.5)) as tx:
        assert tx.sessions.get(key, Card) is None
        assert (
            tx.sessions.get(key, Login) == tx.sessions.close(key, Login) == Login("Practitioner/1")
        )
        assert tx.sessions.close(key, Login) is None
    secret = store.secret()
    assert store.prune(None, at(0.5))["tickets"] == 0
    assert store.prune(None, at(2))["tickets"] == 2
    assert store.secret() == secret


def test_erasure_leaves_only_a_blank_audit_trail(store):
    kept = fill(store, "kept")
    before = rows(store)
    fill(store, "erased")
    with store.write() as tx:
        tx.jobs.sync_census(SERVER, {"erased": "listed"}, at(0))

    assert store.erase("https://other.example", "kept", "account/operator") == 0
    assert store.erase(SERVER, "erased", "account/operator") == 1

    assert rows(store) == before | {"audit": 4, "erasures": 3}
    with store.read() as tx:
        assert tx.patients.find("erased") == []
        assert [bed.saved for bed in tx.ward.beds(SERVER)] == [kept]
        trail = [(entry.action, entry.patient) for entry in tx.audit.trail()]
    assert trail == [("cards", "kept"), ("cards", None), ("erase", None), ("erase", None)]


def test_a_result_dated_in_the_future_does_not_outrank_a_later_one(store):
    save(store, chart(), hour=26)
    corrected = save(store, chart(lactate=7), hour=25)
    with store.read() as tx:
        assert list(tx.assessments.last_of_each_stay()) == [corrected]


def test_retention_removes_what_has_not_been_confirmed_for_so_long(store, monkeypatch):
    monkeypatch.setattr(removal, "ROWS_AT_A_TIME", 1)
    recent = fill(store, "recent", hour=24 * 20)
    before = rows(store)
    fill(store, "old")
    fill(store, "older", hour=23)

    assert store.prune(None, at(24 * 40)).total() == 0
    assert store.prune(30, at(24 * 40))["assessments"] == 2
    assert rows(store) == before | {"audit": 3}
    assert store.prune(None, at(24 * 40), audit_days=30)["audit"] == 2
    assert rows(store) == before
    with store.read() as tx:
        assert tx.assessments.get(recent.id) == recent


def test_a_lease_shuts_out_others_until_it_lapses_and_then_its_holder(store):
    def claim(hour):
        with store.write(at(hour)) as tx:
            return tx.jobs.claim([SERVER], tx.now, 60 * MINUTE)

    with store.write(at(0)) as tx:
        tx.jobs.add(JobKind.CENSUS, SERVER, at(0))
        tx.jobs.add(JobKind.CENSUS, "https://another-schedulers.example", at(0))
    with ThreadPoolExecutor(4) as pool:
        [first] = filter(None, pool.map(claim, [0] * 4))
    with store.write(at(0.5)) as tx:
        tx.jobs.renew(first, 60 * MINUTE)
    assert claim(1.2) is None
    second = claim(1.5)
    with pytest.raises(LeaseLostError), store.write() as tx:
        tx.jobs.hold(first)
    with store.write(at(1.5)) as tx:
        tx.jobs.finish(second, at(3), at(0), urgent=False)
    assert claim(2) is None
    assert claim(3).kind == JobKind.CENSUS


def test_first_scores_go_ahead_of_second_looks_and_news_is_not_lost(store):
    with store.write(at(0)) as tx:
        tx.jobs.sync_census(SERVER, {"a": "unit 1", "b": "unit 1"}, at(0))
        jobs = {j.patient: j for j in [tx.jobs.claim([SERVER], at(0), MINUTE) for _ in "ab"]}
        tx.jobs.finish(jobs["a"], at(1), at(0), urgent=False)
        tx.jobs.finish(jobs["b"], at(2), at(0), urgent=True)
    with store.write(at(3)) as tx:
        running = tx.jobs.claim([SERVER], at(3), MINUTE)
        assert running.patient == "b"
        tx.jobs.sync_census(SERVER, {"a": "unit 1", "b": "unit 2"}, at(0))
        tx.jobs.finish(running, at(9), at(0), urgent=True)
        assert tx.jobs.claim([SERVER], at(3), MINUTE).listing == "unit 2"
