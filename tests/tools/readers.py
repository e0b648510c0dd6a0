"""What perf and pprof make of perfgate's exports."""

import gzip
import re
from collections import Counter

from support.scrapers import protobuf_fields


def export(test, capture, name, *options):
    path = test.scratch / name
    capture.report("-o", path, *options)
    return path


def perf(test, *arguments):
    return test.execute("perf", *arguments,
                        env={"HOME": str(test.scratch), "DEBUGINFOD_URLS": ""}).stdout


def perf_periods(test, path, key):
    """{event: {value of the sort KEY: period}}, by perf report."""
    text = perf(test, "report", "-i", path, "--stdio", "--no-children", "-g", "none",
                "-F", f"period,{key}", "-s", key)
    events = {}
    for section in text.split("# Samples: ")[1:]:
        periods = events[re.search("event '([^']+)'", section)[1]] = Counter()
        for period, name in re.findall(r"^ +(\d+) +(?:\[.\] )?(\S+)", section, re.MULTILINE):
            periods[name] += int(period)
    return events


def pprof(test, *arguments):
    return test.execute("go", "tool", "pprof", *arguments,
                        env={"HOME": str(test.scratch)}).stdout


def pprof_flat(test, path, *options):
    """{function: its own weight}."""
    text = pprof(test, "-top", "-nodefraction=0", "-nodecount=99999", *options, path)
    rows = re.findall(r"^ *(\d+)(?:ns)? +\S+% +\S+% +\S+ +\S+% +(.*?)(?: \(\S*inline\))?$", text,
                      re.MULTILINE)
    return +Counter({name: int(weight) for weight, name in rows})


def pprof_ids(path):
    """The ids of each table as the file has them: pprof itself renumbers what it reads."""
    fields = protobuf_fields(gzip.decompress(path.read_bytes()))
    return {table: [protobuf_fields(row)[1][0] for row in fields[number]]
            for number, table in ((3, "mapping"), (4, "location"), (5, "function"))}


def leaves(profile):
    weights = Counter()
    for stack, weight in profile.stacks.items():
        weights[stack[-1].removesuffix("_[k]")] += weight
    return weights
