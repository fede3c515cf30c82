"""A small pbot host on the `wasmtime` package: a store in memory, one OpenAI-compatible model, no files or tools.

Usage: python host.py dist/pbot.wasm BASE_URL MODEL QUESTION
"""

import json
import queue
import sys
import threading
import time
import urllib.request
from collections.abc import Callable
from typing import Any

from wasmtime import Engine, Store, WasiConfig
from wasmtime.component import Component, Linker, Record, Variant

wasm_file, base_url, model_name, question = sys.argv[1:]
rows: dict[tuple[str, str], bytes] = {}
revisions = {"workspace": 0, "library": 0}
ended: queue.SimpleQueue[Record] = queue.SimpleQueue()
has_news = threading.Event()


def record(**fields: object) -> Record:
    value = Record()
    vars(value).update({name.replace("_", "-"): field for name, field in fields.items()})
    return value


def scan(scope: str, span: Any) -> list[Record]:
    keys = sorted(
        (key for home, key in rows if home == scope and span.start <= key < span.end), reverse=span.descending
    )
    return [record(key=key, value=rows[scope, key]) for key in keys[: span.limit]]


def commit(scope: str, expected: int, writes: list[Any]) -> Variant:
    if expected != revisions[scope]:
        return Variant("err", revisions[scope])
    for write in writes:
        if write.value is None:
            rows.pop((scope, write.key), None)
        else:
            rows[scope, write.key] = write.value
    revisions[scope] += 1
    return Variant("ok", revisions[scope])


def complete(call_id: int, request: Any) -> None:
    """One attempt, with text alone: the model is shown no tools."""
    messages = [{"role": "system", "content": request.system}]
    for message in request.messages:
        text = "\n\n".join(part.payload for part in message.parts if part.tag == "text")
        messages.append({"role": message.speaker, "content": text})
    body = json.dumps({"model": request.route.model, "messages": messages}).encode()
    post = urllib.request.Request(f"{base_url}/chat/completions", body, {"content-type": "application/json"})
    try:
        with urllib.request.urlopen(post, timeout=600) as response:
            choice = json.load(response)["choices"][0]
        reason = choice["finish_reason"]
        stop = Variant("finished") if reason == "stop" else Variant("other", str(reason))
        outcome = Variant(
            "ok", record(parts=[Variant("text", choice["message"]["content"] or "")], stop=stop, tokens=None)
        )
    except (OSError, ValueError, LookupError) as error:
        failure = record(kind="transient", message=str(error), retry_after_ms=None, partial_text="", tokens=None)
        outcome = Variant("err", failure)
    ended.put(record(id=call_id, outcome=outcome))
    has_news.set()


def no_file(path: str, *_: object) -> Variant:
    return Variant("not-found", f"{path}: this host has no files")


imports: dict[str, dict[str, Callable[..., object]]] = {
    "storage": {
        "revision": lambda scope: Variant("ok", revisions[scope]),
        "get": lambda scope, key: rows.get((scope, key)),
        "scan": scan,
        "commit": commit,
    },
    "model": {
        "describe": lambda *_: Variant("ok", record(context_window=128_000, listed=True, scripted=False)),
        "start": lambda *call: threading.Thread(target=complete, args=call, daemon=True).start(),
        "holds": lambda *_: False,
        "release": lambda _: None,
        # The engine ignores the outcome of a call that it has cancelled.
        "cancel": lambda _: None,
        "poll": lambda: [ended.get() for _ in range(ended.qsize())],
    },
    "filesystem": {"resolve": no_file, "stat": lambda _: None, "read": no_file, "list": no_file},
    "tools": {"list": list, "poll": list, "python": lambda: None},
    "process": {"poll": list},
    "http": {"describe": lambda _: None, "poll": list},
}

engine = Engine()
store, linker, component = Store(engine), Linker(engine), Component.from_file(engine, wasm_file)
store.set_wasi(WasiConfig())
linker.add_wasip2()
with linker.root() as root:
    for interface, functions in imports.items():
        with root.add_instance(f"pbot:engine/{interface}@0.1.0") as lent:
            for name, function in functions.items():
                lent.add_func(name, lambda _store, *arguments, function=function: function(*arguments))
linker.define_unknown_imports_as_traps(component)
instance = linker.instantiate(store, component)


def export(interface: str, name: str, *arguments: object) -> Any:
    """Calls an export, and exits with the message if it is refused."""
    index = instance.get_export_index(store, name, instance.get_export_index(store, f"pbot:engine/{interface}@0.1.0"))
    function = index and instance.get_func(store, index)
    if not function:
        sys.exit(f"{wasm_file} does not export {interface}.{name}")
    result = function(store, *arguments)
    function.post_return(store)
    value: Any = result.payload if isinstance(result, Variant) and result.tag in ("ok", "err") else result
    if hasattr(value, "code"):
        sys.exit(f"{value.code}: {value.message}")
    return value


def run(name: str, **fields: object) -> Any:
    """Runs a command to its end, ticking the engine for as long as it is pending."""
    route = record(provider="local", model=model_name)
    ceilings = {"read_only": True, "unattended": True, "max_tokens": None, "max_calls": None}
    caller = record(session="main", role=Variant("human"), call_id=None, model=route, thinking=None, **ceilings)
    continuation = None
    while True:
        has_news.clear()
        due = getattr(export("driver", "tick"), "next-tick-at")
        invocation = record(
            name=name, input=json.dumps(fields), want_text=True, typist_offset=None, continuation=continuation
        )
        outcome = export("command", "call", caller, invocation)
        if outcome.tag == "done":
            return outcome.payload
        continuation = outcome.payload.continuation
        has_news.wait(None if due is None else due / 1000 - time.time())


limits = record(max_steps=None, max_concurrent_calls=None, max_calls=None)
export("driver", "open", record(host="python", workspace_root="/", skill_folders=[], limits=limits), Variant("restart"))
members = [{"name": "Optimist", "role": "Make the case for it"}, {"name": "Skeptic", "role": "Make the case against"}]
team_id = json.loads(run("discuss", action="start", instruction=question, members=members, rounds=1).json)["teamId"]
ending = run("team", action="wait", teamId=team_id)
print(run("team", action="read", teamId=team_id).text, ending.text, sep="\n\n")
sys.exit(0 if ending.succeeded else 1)
