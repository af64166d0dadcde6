"""From a `Chart` to an `Assessment`. Knows no FHIR, HTTP or database."""
