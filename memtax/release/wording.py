"""A verification, as people read it."""

from __future__ import annotations

from memtax.release.check import Reproduction, Residual
from memtax.release.verify import Verification

_WHY_NO_MATCH = (
    "The authors may have scored frames before encoding them, or with another decoder or size (--size tries more). "
    "Scores under these settings are not the released ones."
)
_ANOTHER_LPIPS = (
    "Most LPIPS scores differ, so the release has another LPIPS: another network or input range, or 1−LPIPS."
)
_SEVERAL = "No one profile reproduces every task. A config scores all with one, and all methods alike."


def verification_text(verification: Verification) -> str:
    findings, lines = verification.findings, []
    for finding in findings:
        lines += [*finding_lines(finding), ""]
    if not findings:
        lines += ["No video could be checked, so the settings are unknown.", ""]
    if wrong := [*(line for finding in findings for line in disagreement_lines(finding)), *verification.faults]:
        lines += ["These disagree, or cannot be used:", *(f"- {line}" for line in wrong), ""]
    if verification.unchecked:
        lines += ["Not checked:", *(f"- {line}" for line in verification.unchecked), ""]
    lines.append(f"{verification.means_checked} means in the summaries were checked against their samples.")
    lines.append(f"{verification.published_checked} means were checked against the paper's published ones.")
    if verification.config:
        if len(findings) > 1:
            lines.append(_SEVERAL)
        lines += ["", "For memtax.toml, with the keys above its first table:", ""]
    return "\n".join([*lines, verification.config]).rstrip()


def finding_lines(finding: Reproduction) -> list[str]:
    chosen = finding.settings.described()
    settings = ", ".join(f"{name} {value}" for name, value in chosen.items())
    verdict = "reproduced with" if finding.match else "NOT REPRODUCED. The nearest settings are"
    lines = [f"{', '.join(finding.scopes)}: {verdict} {settings}."]
    lines += [f"  {_residual(metric, residual)}" for metric, residual in finding.residuals.items()]
    if finding.alike:
        alike = [chosen, *(candidate.described() for candidate in finding.alike)]
        choices = {name: list(dict.fromkeys(fields[name] for fields in alike)) for name in chosen}
        open_choices = "; ".join(f"{name} {' or '.join(values)}" for name, values in choices.items() if len(values) > 1)
        lines.append(f"  {len(alike)} settings cannot be told apart on the videos tried: {open_choices}.")
    if _another_lpips(finding):
        lines.append(f"  {_ANOTHER_LPIPS}")
    if not finding.match:
        lines.append(f"  {_WHY_NO_MATCH}")
    return lines


def disagreement_lines(finding: Reproduction) -> list[str]:
    return [
        f"{score.suite}/{score.method}/{score.sample}: {score.metric.upper()} is {score.released:.4f} as released, "
        f"and {score.measured:.4f} when scored again."
        for score in finding.disagreements
        if not (score.metric == "lpips" and _another_lpips(finding))
    ]


def _another_lpips(finding: Reproduction) -> bool:
    lpips = finding.residuals.get("lpips")
    return bool(finding.match and lpips and lpips.videos > 2 and lpips.agreeing < lpips.videos / 2)


def _residual(metric: str, residual: Residual) -> str:
    text = f"{metric.upper()}: {residual.agreeing} of {residual.videos} videos agree. "
    text += f"They are off by {residual.mean:.5f} on average, and at most {residual.worst:.5f}"
    return text + ("." if residual.agreeing == residual.videos else f" ({residual.worst_video}).")
