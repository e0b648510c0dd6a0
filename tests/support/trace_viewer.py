"""What the trace engine of Chromium's DevTools, behind its Performance panel, makes of a trace."""

import json
from pathlib import Path

from .chromium import Chromium
from .process import Json, wait_until

ENGINE = "devtools://devtools/bundled/models/trace/trace.js"

# Times are in microseconds, as in the file. A slice's path is the names from the top down to it.
READ = """async (engine, text) => {
    const model = (await import(engine)).TraceModel.Model.createWithAllHandlers();
    await model.parse(JSON.parse(text).traceEvents);
    const {Meta, Renderer, Flows} = model.parsedTrace().data;
    const pathOf = node => node ? [...pathOf(node.parent), node.entry.name] : [];
    const describe = event => ({
        pid: event.pid, process: Meta.processNames.get(event.pid).args.name,
        tid: event.tid, thread: Renderer.processes.get(event.pid).threads.get(event.tid).name,
        category: event.cat, path: pathOf(Renderer.entryToNode.get(event)), args: event.args,
        start: event.ts, end: event.ts + event.dur,
    });
    const threads = [...Renderer.processes.values()].flatMap(it => [...it.threads.values()]);
    return {
        slices: threads.flatMap(thread => thread.entries).map(describe),
        arrows: Flows.flows.map(flow => flow.map(describe)),
    };
}"""


class TraceViewer(Chromium):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._navigate(ENGINE)
        wait_until(lambda: ENGINE == str(self.evaluate("location.href")), "DevTools")

    def read(self, trace: str) -> Json:
        """Its `slices`, track by track, and its `arrows`."""
        model: Json = self.evaluate(f"({READ})({json.dumps(ENGINE)}, {json.dumps(trace)})")
        return model
