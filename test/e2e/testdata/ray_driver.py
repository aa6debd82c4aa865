"""A custom engine that gives its Ray cluster work. The prompt of a completion names what to do."""

import json
import os
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import ray
from ray.util.placement_group import placement_group, remove_placement_group


@ray.remote(num_cpus=0, resources={"ocr": 1})
def scan(seconds: float) -> str:
    time.sleep(seconds)
    return os.environ["RAY_CLOUD_INSTANCE_ID"]


@ray.remote(num_cpus=0, resources={"slot": 1}, label_selector={"kind": "ocr"})
def where() -> str:
    """Every group has a slot, so only the label says which must grow."""
    return os.environ["RAY_NODE_TYPE_NAME"]


held: list[ray.ObjectRef] = []


def hold() -> str:
    held.append(scan.options(max_retries=0).remote(600))
    return "held"


def release() -> str:
    task = held.pop()
    ended, _ = ray.wait([task], timeout=0)
    ray.cancel(task, force=True)
    return "lost" if ended else "still running"


def reserve() -> str:
    group = placement_group([{"asr": 1}])
    placed = group.wait(150)
    remove_placement_group(group)
    return "placed" if placed else "not placed"


ACTIONS: dict[str, Callable[[], str]] = {
    "nodes": lambda: str(sum(node["Alive"] for node in ray.nodes())),
    "cpus": lambda: str(int(ray.cluster_resources()["CPU"])),
    "scan": lambda: ray.get(scan.remote(0)),
    "where": lambda: ray.get(where.remote()),
    "hold": hold,
    "release": release,
    "reserve": reserve,
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.reply("ready")

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply(ACTIONS[request["prompt"]]())

    def reply(self, text: str) -> None:
        body = json.dumps({"choices": [{"text": text}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


ray.init()
ThreadingHTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Handler).serve_forever()
