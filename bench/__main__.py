"""Race clientagent against its peers, in client CPU."""

import argparse
import compileall
import os
import sysconfig
import tempfile
from pathlib import Path

from bench import race, report

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("only", nargs="*", help="run just the jobs with one of these in their name")
parser.add_argument("--rounds", type=int, default=8)
parser.add_argument("--chart", type=Path, help="write the chart to this SVG file")
arguments = parser.parse_args()


def wanted(label):
    return not arguments.only or any(words in label for words in arguments.only)


# Installers may leave packages uncompiled, which would count against the larger ones.
for folder in (sysconfig.get_path("purelib"), Path(__file__).parents[1] / "src"):
    compileall.compile_dir(folder, quiet=2)

results = {}
print(report.HEAD)
with tempfile.TemporaryDirectory() as home, race.provider() as url:
    os.environ["CLIENTAGENT_HOME"] = home
    for part in (race.starts, race.calls, race.commands):
        for label, costs in part(url, arguments.rounds, wanted):
            results[label] = costs
            print(report.row(label, costs), flush=True)
print(f"\n{report.every_client(results)}")
if arguments.chart:
    arguments.chart.write_text(report.chart(results), encoding="utf-8")
