"""What it costs to follow other threads, and to be ready to."""

import functools

from .rig import FLOOR, Rig

SLOW = ("--during", "func:request", "--slower-than")


def fast_windows(rig: Rig) -> None:
    """100 us requests that block briefly and are never late, against the build that BEFORE names"""
    paced = rig.paced()
    found = rig.slowdowns(functools.partial(paced.run, "blocks", 900), {
        **rig.builds(25, "-p", paced.pid, *SLOW, "100ms"),
        FLOOR: (lambda: rig.empty_probes(paced.pid, "during=func:request", "hook=sched_switch",
                                         "hook=sched_waking"), 10)})
    rig.judge_gain(found, 1.1)


def crowd(rig: Rig) -> None:
    """1,000 threads that each work for 50 us and wake the next, while one window is late"""
    relay = rig.paced("relay")
    rule = ("-p", relay.pid, *SLOW, "5ms")
    for shape, title in ("long", "one window of 0.3 s"), ("short", "one of 50 ms after another"):
        rig.say(title)
        found = rig.slowdowns(functools.partial(relay.run, shape, 6000),
                              {"perfgate": (functools.partial(rig.recording, *rule), 15)})
        rig.judge("slowdown in percent", found["perfgate"].value, most=3)
        counters = rig.last.capture.json()["counters"]
        rig.judge("records lost", counters["waits_lost"] + counters["samples_lost"], most=0)
