"""Readers for CASM, MemoBench and users' own clips, and the demo world. Every foreign convention is converted here."""
