"""The quality check's measurements: new inputs and models against the current version."""
