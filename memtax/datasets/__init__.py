"""Readers for CASM and MemoBench, sample lists and the demo world. Every foreign convention is converted here."""
