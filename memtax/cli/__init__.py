"""The memtax command."""
