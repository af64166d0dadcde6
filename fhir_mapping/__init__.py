"""From FHIR R4 to a `Chart`, and from an `Assessment` back to FHIR."""
