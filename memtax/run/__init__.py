"""The plan of a run, its reuse keys, a case's steps and the doctor."""
