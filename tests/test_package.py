import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.slow
def test_the_wheel_recognises_outside_the_checkout(tmp_path, catalogue, poster_files):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    program = (
        "import sys, sightmark, sightmark_server, sightmark_edge, sightmark_protocol\n"
        "print(sightmark.Catalogue(sys.argv[1]).recognize(sys.argv[2])[0].id)\n"
        "print(*(m.__file__ for name, m in sys.modules.items() if name.startswith('sightmark')))"
    )
    found, *files = subprocess.check_output(
        [sys.executable, "-c", program, catalogue, poster_files["Cat"]],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(tmp_path / "site")},
        text=True,
    ).split()
    assert found == "Cat"
    assert all(file.startswith(str(tmp_path)) for file in files)
