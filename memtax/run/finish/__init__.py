"""What needs all of a method's results: the audit of stored ones, suite metrics and gates."""
