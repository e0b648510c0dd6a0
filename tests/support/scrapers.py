"""The files of docs/fleet.md, and a profile as Parca and Pyroscope would judge it."""

import gzip
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from .machine import ROOT
from .recording import Profile, Stack

MAX_SAMPLES = 16_000
MAX_BYTES = 4 << 20


def documented(name: str) -> str:
    """The block of docs/fleet.md whose first line is a comment with NAME."""
    [block] = re.findall(rf"^```\w+\n((?:#|//) {re.escape(name)}\n.*?)^```$",
                         (ROOT / "docs/fleet.md").read_text(), re.MULTILINE | re.DOTALL)
    return str(block)


def varints(data: bytes, at: int = 0) -> Iterator[tuple[int, int]]:
    """Each value, and where the next begins."""
    value = shift = 0
    for end in range(at, len(data)):
        value |= (data[end] & 0x7f) << shift
        shift += 7
        if data[end] < 0x80:
            yield value, end + 1
            value = shift = 0


def protobuf_fields(data: bytes) -> dict[int, list[Any]]:
    """The values of each field of a message that has only varints and byte strings."""
    fields: dict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(data):
        numbers = varints(data, at)
        (tag, _), (value, at) = next(numbers), next(numbers)
        if tag & 7 == 2:
            fields[tag >> 3].append(data[at:at + value])
            at += value
        else:
            fields[tag >> 3].append(value)
    return fields


class Scraped:
    """Fails on a profile that either would refuse."""

    def __init__(self, gzipped: bytes) -> None:
        data = gzip.decompress(gzipped)
        assert len(data) <= MAX_BYTES, f"{len(data)} bytes"
        profile = protobuf_fields(data)
        assert len(profile[2]) <= MAX_SAMPLES, f"{len(profile[2])} samples"
        strings = [text.decode() for text in profile[6]]
        assert strings[0] == ""
        mappings, locations, functions = tables = [
            [protobuf_fields(row) for row in profile[field]] for field in (3, 4, 5)]
        for table in tables:
            assert [row[1][0] for row in table] == list(range(1, len(table) + 1))
        assert all(sum(location[2]) <= len(mappings) for location in locations)
        [self.type] = [strings[protobuf_fields(kind)[1][0]] for kind in profile[1]]
        assert re.fullmatch(r"\w+", self.type), self.type

        lines = [[protobuf_fields(line) for line in location[4]] for location in locations]
        names = [[strings[functions[line[1][0] - 1][2][0]] for line in each] for each in lines]
        self.has_lines = any(line[2] for each in lines for line in each)
        self.seconds = sum(profile[10]) / 1e9
        self.samples = len(profile[2])
        self.labels: dict[str, Counter[str]] = defaultdict(Counter)
        stacks: Counter[Stack] = Counter()
        for sample in map(protobuf_fields, profile[2]):
            [(weight, _)] = varints(sample[2][0])
            inwards = [name for number, _ in varints(b"".join(sample[1]))
                       for name in names[number - 1]]
            stacks[tuple(reversed(inwards))] += weight
            for label in map(protobuf_fields, sample[3]):
                self.labels[strings[label[1][0]]][strings[sum(label[2])]] += weight
        self.profile = Profile(stacks)
        assert set(self.labels) <= {"state", "comm", "quota", "label"}, set(self.labels)
