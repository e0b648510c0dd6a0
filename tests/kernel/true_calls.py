"""The calls that a shell makes, as tests/workloads/count_calls.c sees them with ptrace."""

from dataclasses import dataclass

from .shells import Session, symbols_of


@dataclass
class Call:
    function: str
    return_address: int
    round: int  # which run of the script made it
    began: int  # this and ended are places in the order of all beginnings and ends
    ended: int | None = None
    end: str = "unfinished"  # or "returned", or "unwound" by a throw
    nested: int = 0  # how often the function was entered again within it


def _set_ip_address(session):
    if not (unwinder := session.mapped("libgcc_s")):
        return 0
    path, base = unwinder
    return base + next(address for address, name in symbols_of(path, "--dynamic")
                       if name.split("@")[0] == "_Unwind_SetIP")


def trace(fixtures, shell, names, rounds, limit=2**62):
    """Returns what the shell did, and the first LIMIT outermost calls of each function."""
    session = Session(fixtures, shell)
    base = session.mapped(str(shell.binary))[1]
    entries = [f"{number}:{base + address}" for number, name in enumerate(names)
               for address in shell.functions[name]]
    counter = fixtures.workload("count_calls", session.pid, limit, _set_ip_address(session), *entries)
    round_starts = []
    for _ in range(rounds):
        round_starts.append(counter.stdout.count("\n"))
        session.run_script()
    session.process.close_stdin()
    counter.wait()

    calls = {name: [] for name in names}
    for place, event in enumerate(counter.log()):
        if event["event"] == "called":
            this_round = sum(start <= place for start in round_starts)
            name = names[event["function"]]
            calls[name].append(Call(name, event["from"], this_round, place))
        elif event["event"] == "nested":
            calls[names[event["function"]]][-1].nested += 1
        elif event["event"] != "ready":
            call = calls[names[event["function"]]][-1]
            call.ended, call.end = place, event["event"]
    return session.finish(), calls
