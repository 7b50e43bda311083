import json

from typer.testing import CliRunner

from memtax.cli import app


def run_score(*arguments):
    """A MemtaxError, which the program's entry point would print, is raised."""
    return CliRunner().invoke(app, ["score", *map(str, arguments)], catch_exceptions=False)


def json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]
