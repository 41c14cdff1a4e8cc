import re
import subprocess
import sys


def test_the_demo_tells_its_story_and_ends_by_itself():
    done = subprocess.run([sys.executable, "-m", "draino_py.sandbox.demo"], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    for shown in ("Cordoned node", "pod stopping", "Drained node", "Uncordoned node"):
        assert shown in done.stdout
    assert "Finished the check" in done.stdout
    assert re.search(r"It has stopped at node-\d\d", done.stdout)
