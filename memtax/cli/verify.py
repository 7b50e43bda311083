"""memtax verify"""

from __future__ import annotations

import dataclasses
import json
import re
from pathlib import Path
from typing import Annotated

import typer

from memtax.core.errors import ConfigError


def verify(
    release: Annotated[Path, typer.Argument(help="The folder that holds res_casm_test_* and res_memobench_*.")],
    config: Annotated[
        Path | None, typer.Option(help="Take ground truth from this config.", show_default="memtax.toml")
    ] = None,
    casm: Annotated[Path | None, typer.Option(help="The CASM folder.", show_default="the config's")] = None,
    memobench: Annotated[Path | None, typer.Option(help="The MemoBench folder.", show_default="the config's")] = None,
    ov: Annotated[Path | None, typer.Option(help="A folder of the OV input images.")] = None,
    method: Annotated[list[str] | None, typer.Option(help="Only this method. May be repeated.")] = None,
    size: Annotated[
        list[str] | None, typer.Option(help="Also try this size, such as 512x288. May be repeated.")
    ] = None,
    limit: Annotated[int | None, typer.Option(help="Check only this many videos of each method and task.")] = None,
    lpips: Annotated[bool, typer.Option(help="Check LPIPS, which takes most of the time.")] = True,
    device: Annotated[str, typer.Option(help="Where LPIPS runs: cpu, cuda or cuda:N.")] = "cpu",
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Find how released results were scored, and check them against their videos. Exits with 1 if any disagree."""
    from memtax.release.verify import verify as verify_release
    from memtax.release.wording import verification_text

    verification = verify_release(
        release,
        config=config,
        casm=casm,
        memobench=memobench,
        ov=ov,
        methods=method or (),
        sizes=[_size(text) for text in size or ()],
        limit=limit,
        lpips=lpips,
        device=device,
    )
    if as_json:
        typer.echo(json.dumps(dataclasses.asdict(verification), allow_nan=False, default=str))
    else:
        typer.echo(verification_text(verification))
    raise typer.Exit(0 if verification.ok else 1)


def _size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"\s*([0-9]{1,5})\s*[xX×,]\s*([0-9]{1,5})\s*", text)):
        raise ConfigError(f"--size is '{text}'. Give the width and the height, such as 512x288.")
    return int(sides[1]), int(sides[2])
