# Prometheus alert rules for icu-risk. Scrape every `serve` and `scheduler` as job="icu-risk".
# docs/operations.md says what to do about each.
groups:
  - name: icu-risk
    rules:
      - alert: IcuRiskDown
        expr: up{job="icu-risk"} == 0 or absent(up{job="icu-risk"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: An icu-risk process cannot be scraped.

      - alert: IcuRiskNotReady
        expr: rate(icu_risk_request_seconds_count{endpoint="/readyz", status="503"}[2m]) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The store is locked, full or unreachable.

      # Seven minutes is the default schedule.census_minutes, and two more for retries.
      - alert: IcuRiskCensusStale
        expr: time() - max by (server) (icu_risk_census_last_success_timestamp_seconds) > 7 * 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The census is not being read, so new ICU patients are not scored.

      - alert: IcuRiskScheduleBehind
        expr: max(icu_risk_schedule_delay_seconds) > 5 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Scheduled work is more than five minutes late.

      - alert: IcuRiskJobsFailing
        expr: |
          sum(rate(icu_risk_jobs_total{kind="patient", outcome="failed"}[15m]))
            / sum(rate(icu_risk_jobs_total{kind="patient"}[15m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the scheduler's reads or write-backs fail.

      - alert: IcuRiskHooksRefused
        expr: |
          sum(rate(icu_risk_request_seconds_count{endpoint="/cds-services/icu-day1-risk", status=~"[45].."}[10m]))
            / sum(rate(icu_risk_request_seconds_count{endpoint="/cds-services/icu-day1-risk"}[10m])) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over a tenth of hooks end in an error, which an EHR shows as no card.

      - alert: IcuRiskScoresUnavailable
        expr: |
          sum(rate(icu_risk_results_total{trigger="hook", status="unavailable"}[10m]))
            / sum(rate(icu_risk_results_total{trigger="hook"}[10m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of hooks have no number, because something failed or was late.

      - alert: IcuRiskNoteModelDown
        expr: icu_risk_note_model_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The note model is not running, so new notes give no mortality estimate.

      - alert: IcuRiskDataMissing
        expr: |
          sum by (score) (increase(icu_risk_results_total{trigger="schedule", status="insufficient-data"}[1d])) >= 5
          and
          sum by (score) (increase(icu_risk_results_total{trigger="schedule", status="insufficient-data"}[1d]))
            / sum by (score) (increase(icu_risk_results_total{trigger="schedule", status=~"scored|insufficient-data"}[1d])) > 0.3
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Many of the last day's stays had too little data, as when an EHR code has changed.

      - alert: IcuRiskFeedBroken
        expr: max by (server, input) (icu_risk_feed_broken) == 1
        labels: {severity: critical}
        annotations:
          summary: The input {{ $labels.input }} has stopped arriving, or its values have changed.

      - alert: IcuRiskSettingsDiffer
        expr: count(count by (mode, models) (icu_risk_running_info)) > 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The processes do not all run with the same mode and models.
