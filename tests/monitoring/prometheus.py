"""A real Prometheus, from conda-forge."""

import json
from contextlib import closing, suppress
from http.client import HTTPConnection
from urllib.parse import urlencode

from draino_py.sandbox.binaries import fetch
from draino_py.sandbox.children import isolated_environment, spawn
from draino_py.sandbox.ports import release_port, reserve_port
from draino_py.sandbox.waiting import wait_for


class Prometheus:
    def __init__(self, port):
        self.port = port

    def get(self, path, **query):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=10)) as connection:
            connection.request("GET", f"/api/v1/{path}?{urlencode(query)}")
            answer = json.load(connection.getresponse())
        assert answer["status"] == "success", answer
        return answer["data"]

    def is_up(self):
        with suppress(OSError, ValueError):
            return self.get("rules")["groups"]

    def values(self, query):
        return [float(each["value"][1]) for each in self.get("query", query=query)["result"]]

    def alerts(self, state):
        return [each for each in self.get("alerts")["alerts"] if each["state"] == state]

    def await_alerts(self, *names):
        """These and no others: pending as shipped, and firing in the copy that has no `for`."""

        def shown(state):
            return sorted({each["labels"]["alertname"] for each in self.alerts(state)})

        with suppress(TimeoutError):
            wait_for(lambda: shown("pending") == shown("firing") == sorted(names), timeout=30)
        assert shown("pending") == shown("firing") == sorted(names)


def start_prometheus(running, folder, groups, **jobs):
    """It evaluates these groups of rules, and scrapes the operators given for each job."""
    program = fetch("prometheus", "2.34", "prometheus")["prometheus"]
    (folder / "rules.yaml").write_text(json.dumps({"groups": groups}))
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "250ms"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [
            {"job_name": job, "static_configs": [{"targets": [each.address for each in operators]}]}
            for job, operators in jobs.items()
        ],
    }
    (folder / "prometheus.yaml").write_text(json.dumps(config))
    server = Prometheus(reserve_port())
    running.callback(release_port, server.port)
    flags = [
        f"--config.file={folder / 'prometheus.yaml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address=127.0.0.1:{server.port}",
    ]
    log = folder / "prometheus.log"
    process = spawn([program, *flags], log, isolated_environment(folder))
    running.callback(process.wait)
    running.callback(process.kill)
    wait_for(lambda: process.poll() is not None or server.is_up(), "Prometheus")
    assert process.poll() is None, log.read_text()
    return server
