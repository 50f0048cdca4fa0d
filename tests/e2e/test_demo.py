"""`whytree demo`."""

import json
import re
import subprocess

from tests.support.processes import Process
from whytree.service.infra.settings import Settings


def test_the_demo_shows_a_decision_and_a_curl_line_that_works_each_time(tmp_path):
    folder = tmp_path / "a folder's name"
    folder.mkdir()
    for is_first in (True, False):
        with Process(Settings(data_dir=folder), "demo", "--port", 0) as demo:
            shown = demo.wait_for("Press Ctrl-C").output
            curl = re.search(r"^curl .*", shown, re.MULTILINE)[0]
            answer = json.loads(subprocess.check_output(f"{curl} --noproxy '*'", shell=True))
            assert demo.stop() == 0
        assert ("Training on" in shown, answer["version"]) == (is_first, 1)
        assert f"Decision: {answer['decision']}" in shown
        assert all(f"{part}: " in shown for part in ("Ratio", "Constraint", "Rule"))
        assert answer["path"]
        assert all(step["text"] in shown for step in answer["path"])
        assert (folder / "admin.key").read_text().strip() not in shown
