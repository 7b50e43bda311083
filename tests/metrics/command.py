import json

import typer
from typer.testing import CliRunner

from memtax.cli.score import score


def run_score(*arguments):
    """Run the command alone. A MemtaxError, which `memtax` would print, is raised."""
    app = typer.Typer()
    app.command()(score)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]
