import pytest
import typer
from typer.testing import CliRunner

from memtax.cli.compare import compare
from memtax.cli.report import report


@pytest.fixture
def run():
    """Run `memtax compare` or `memtax report` in this process."""
    app = typer.Typer()
    app.command()(compare)
    app.command()(report)
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)))
