"""The CDS Hooks endpoints: discovery, the patient-view service and its feedback."""
