import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from draino_py.sandbox.waiting import wait_for

SANDBOX = Path(sys.executable).with_name("draino-sandbox")


def processes_using(directory):
    listing = subprocess.run(["ps", "-Aww", "-o", "args="], capture_output=True, text=True, check=True)
    return [line for line in listing.stdout.splitlines() if str(directory) in line]


@pytest.fixture
def sandbox(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([SANDBOX, "--nodes=2"], env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stdout if line.startswith("Kubeconfig: "))
            assert Path(line.removeprefix("Kubeconfig: ").strip()).is_file()
            assert len(processes_using(tmp_path)) == 5
            yield process
        finally:
            process.kill()


def test_ctrl_c_leaves_no_process_and_no_file(sandbox, tmp_path):
    sandbox.send_signal(signal.SIGINT)

    assert sandbox.wait(30) == 0
    assert processes_using(tmp_path) == []
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ties a child's life to its parent's")
def test_the_control_plane_dies_with_a_killed_sandbox(sandbox, tmp_path):
    sandbox.kill()

    wait_for(lambda: not processes_using(tmp_path))


def refusal(tmp_path, *args, **env):
    env = os.environ | {"DRAINO_SANDBOX_CACHE": str(tmp_path / "cache")} | env
    done = subprocess.run([SANDBOX, *args], env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    return line


def test_without_a_build_it_names_the_programs_missing_from_path(tmp_path):
    (tmp_path / "kube-scheduler").touch(mode=0o755)

    line = refusal(tmp_path, "--kubernetes=0.1", PATH=str(tmp_path))

    assert "conda-forge has no kubernetes-server 0.1" in line
    assert line.endswith("PATH lacks kube-apiserver, kube-controller-manager")


def test_without_the_extra_it_says_how_to_install_it(tmp_path):
    (tmp_path / "rattler.py").write_text("raise ImportError")

    assert "pip install 'draino-py[sandbox]'" in refusal(tmp_path, PYTHONPATH=str(tmp_path))


def test_a_bad_version_is_refused_with_a_right_one(tmp_path):
    assert "write 1.29" in refusal(tmp_path, "--kubernetes=latest")


def test_the_fetching_library_is_never_loaded_where_python_shuts_down(tmp_path):
    """Its threads make about one such shutdown in 24 crash. This stand-in makes every one do so."""
    (tmp_path / "rattler.py").write_text(
        "import atexit, os; atexit.register(os._exit, 139); raise ImportError"
    )

    assert "needs its extra" in refusal(tmp_path, PYTHONPATH=str(tmp_path))


def test_a_fetch_that_dies_is_reported_and_not_taken_for_done(tmp_path):
    (tmp_path / "rattler.py").write_text("import os; os._exit(139)")

    assert refusal(tmp_path, PYTHONPATH=str(tmp_path)).endswith("ended with status 139")
    assert not list(tmp_path.glob("cache/*/.complete"))
