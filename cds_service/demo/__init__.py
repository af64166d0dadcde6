"""A synthetic ICU ward, with a FHIR endpoint and a stand-in EHR to show its cards."""
