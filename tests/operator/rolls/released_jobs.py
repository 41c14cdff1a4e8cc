"""The Jobs that an earlier release has left running."""

from hashlib import sha256

from draino_py.sandbox import builders
from tests.story import record_of


def job_name(node):
    """As 0.1.0 and 0.2.0 named the Job of a node's last attempt."""
    stored = record_of(node)
    attempt = stored["attempts"][-1]
    digest = sha256(f"{stored['uid']} {stored['cordonedAt']} {attempt['startedAt']}".encode()).hexdigest()
    return f"{attempt['name']}-{node['metadata']['name']}-{digest[:10]}"


def add_running_job(cluster, step, node):
    stored, notes = cluster.node(node), {"draino/node": node, "sandbox.draino/run-seconds": "never"}
    job = builders.job(step, {"draino.dev/step": step}, notes, nodeName=node)
    job["metadata"] = {
        "name": job_name(stored),
        "namespace": "draino-repair",
        "labels": {"draino.dev/instance": "draino", "draino.dev/step": step},
        "annotations": {"draino/node": node},
    }
    cluster.create(job)
