"""What a site's FHIR gives the models, what it does not, and what to set to close the gap."""
