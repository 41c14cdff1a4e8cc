"""Makes the updates' CronJobs from their script, and the chart's copies of what ships: `make generate`."""

from textwrap import indent

from tests.story import MANIFESTS

# By its name under the chart's files/, what each copy is made of.
COPIES = {
    "reboot.yaml": ["repair/examples/reboot.yaml"],
    "verify.yaml": ["repair/examples/verify.yaml"],
    "reserve.yaml": ["reserve/namespace.yaml"],
    "alerts.yaml": ["monitoring/alerts.yaml"],
    "updates-jobs.yaml": ["updates/jobs.yaml"],
    "updates-roll.yaml": ["updates/roll.yaml"],
    "reboots-roll.yaml": ["reboots/roll.yaml"],
    "detector.yaml": ["node-problem-detector/reboot-required.yaml", "detector/daemonset.yaml"],
}
HEADER = """\
# Written by `make generate`, from updates.sh and ../repair/examples/reboot.yaml.
# These pods are root on their node. Each holds the script itself, so that a change to it gets a canary.
"""
CRON_JOB = """\
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {task}-updates
  namespace: draino-repair
spec:
  suspend: true
  schedule: "@yearly"  # Required, and never used.
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          hostNetwork: true
          hostPID: true
          nodeSelector: {{kubernetes.io/os: linux}}
          containers:
            - name: {task}
              image: busybox:1.37
              securityContext: {{privileged: true}}
              command:
                - sh
                - -ec
                - |
                  if ! nsenter -t1 -m -- /bin/sh -c :; then
                    echo "No shell starts on this node, so neither apt nor dnf can patch it."
                    exit 1
                  fi
                  exec 3>/dev/termination-log
                  exec nsenter -t1 -m -u -i -- /usr/bin/env -i /bin/sh -ec "$0" updates {task}
                - |
{script}"""


def update_jobs():
    script = indent((MANIFESTS / "updates/updates.sh").read_text(), " " * 18)
    reboot = (MANIFESTS / "repair/examples/reboot.yaml").read_text()
    reboot = reboot[reboot.index("apiVersion") :].replace(
        "\n  name: reboot\n", "\n  name: reboot-after-updates\n"
    )
    jobs = [CRON_JOB.format(task=each, script=script) for each in ("download", "install", "check")]
    return HEADER + "---\n".join([*jobs, reboot.replace("name: critical-pods", "name: critical-update-pods")])


def generated():
    files = {MANIFESTS / "updates/jobs.yaml": update_jobs()}
    for name, sources in COPIES.items():
        texts = (files.get(MANIFESTS / each) or (MANIFESTS / each).read_text() for each in sources)
        files[MANIFESTS / "helm/draino/files" / name] = "---\n".join(texts)
    return files
