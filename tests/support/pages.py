"""Building a report, and reading it back."""

import json
import re
from unittest import mock

import memtax

SETTLED = "!document.querySelector('[aria-busy=true]')"
WIDE = {"width": 1366, "height": 768}


def build(*arguments, **options):
    """A report whose charts are not written as files, which is most of the time that a small one takes."""
    with mock.patch("memtax.reporting.chart_files.draw"):
        return memtax.report(*arguments, **options)


def page_data(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.read_text(encoding="utf-8"))[1])


def charts_of(page, column="ssim", task="all"):
    return {chart["kind"]: chart for chart in page_data(page)["datasets"][0]["boards"][task]["charts"][column]}


def settle(tab):
    tab.wait_for_function(SETTLED)
    return tab


def choose(tab, name):
    """A task or a metric."""
    if (task := tab.locator("#task").get_by_role("button", name=name, exact=True)).count():
        task.click()
    else:
        tab.get_by_label("Metric", exact=True).select_option(label=name)
    settle(tab)


def chosen(tab):
    return tab.locator("#task [aria-pressed=true], #metric option:checked").all_inner_texts()


def methods_in(tab, selector):
    return tab.locator(selector).evaluate_all("(all) => all.map((one) => one.dataset.method)")


def ranking(tab):
    return methods_in(tab, "#leaderboard tbody tr")


def overflowing(tab):
    """What must be scrolled sideways to be read."""
    return tab.evaluate(
        """() => [document.documentElement, ...document.querySelectorAll('section, .scroll, .tile')]
            .filter((one) => one.scrollWidth > one.clientWidth + 1).map((one) => one.outerHTML.slice(0, 90))"""
    )
