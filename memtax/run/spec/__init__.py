"""What a config asks for, as plain values: its methods, suites and cases."""
