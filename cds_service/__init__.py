"""The CDS Hooks service, its pages, store and scheduler, and the command line."""
