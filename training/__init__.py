"""Fitting and measuring the models. Each part imports only those listed below it.

bundled   The risk models that are shipped
studies   The two papers, rebuilt on any data
site      `evaluate`, `calibrate` and `monitor`, on a hospital's own outcomes
notes     Making note models
models    Nomograms over whole tables, and what a model file says of itself
tables    Stays as rows: features, assessments, cohorts and splits
reports   Results as tables, figures and verdicts
stats     Metrics, the bootstrap and logistic regression, on plain arrays
datasets  eICU, MIMIC, CLIF and FHIR exports, read into charts with their outcomes
"""
