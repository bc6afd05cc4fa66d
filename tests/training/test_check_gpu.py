import json
import subprocess
import sys
from pathlib import Path


def test_the_device_check_runs_on_a_cpu(tmp_path):
    script, output = Path(__file__).parents[2] / "scripts/check_gpu.py", tmp_path / "check.json"
    status = subprocess.call(
        [sys.executable, script, "--tiny", "--recipes=robust-finetune,nonesuch", f"--output={output}"]
    )
    checks = json.loads(output.read_text())["checks"]
    assert status == 1 and [name for name, one in checks.items() if not one["passed"]] == ["nonesuch"]
    assert checks["robust-finetune"]["exported"] and list(checks["against_the_cpu"]["gaps"]) == ["robust-finetune"]
    assert min(checks["speeds"]["images_a_second"].values()) > 0
