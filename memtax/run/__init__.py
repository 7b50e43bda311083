"""A run: config → cases → status → generate → score → result."""
