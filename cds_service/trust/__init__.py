"""Who may call the service, and how the service proves itself to a FHIR server."""
