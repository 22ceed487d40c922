"""Set up a virtual environment in this folder if need be, and run one job in it.

python3 run.py demo | embed ...   the briskmap command
python3 run.py test [...]         pytest
python3 run.py lint               ruff, mypy and import-linter
python3 run.py bench [...]        the benchmarks, beside umap-learn
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv-{}.{}".format(*sys.version_info)
BIN = HOME / ("Scripts" if os.name == "nt" else "bin")


def call(program, *arguments, cwd=None):
    if status := subprocess.call([BIN / program, *arguments], cwd=cwd):
        sys.exit(status)


def install(group):
    """Install the package, and a dependency group, once for each version of pyproject.toml."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:12]
    stamp = HOME / f"installed-{group}-{digest}"
    if not stamp.exists():
        if not (BIN / "pip").exists():
            venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
        wanted = ["--editable", ".[all]", *(["--group", group] if group else [])]
        call("python", "-m", "pip", "install", "--quiet", *wanted, cwd=ROOT)
        stamp.touch()


def main(job="--help", *arguments):
    install(job if job in ("test", "lint", "bench") else None)
    if job == "test":
        call("pytest", "-q", "-n", "2", *arguments, cwd=ROOT)
    elif job == "lint":
        for check in (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]):
            call(*check, cwd=ROOT)
    elif job == "bench":
        call("python", ROOT / "benchmarks/main.py", *arguments)
    else:
        call("briskmap", job, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
