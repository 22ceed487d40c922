"""Set up a virtual environment in this folder if need be, and run one job in it.

python3 run.py demo | embed ...   the briskmap command
python3 run.py test [...]         pytest
python3 run.py lint               ruff, mypy and import-linter
python3 run.py bench [...]        the benchmarks, beside umap-learn
python3 run.py wide [...]         every feature at four sizes, beside umap-learn
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
EVERY_EXTRA = "all" if sys.version_info < (3, 15) else "plot"


def call(program, *arguments, cwd=None):
    if status := subprocess.call([program, *arguments], cwd=cwd):
        sys.exit(status)


def install(group):
    """Install the package, and a dependency group, once for each version of pyproject.toml.

    Returns the folder of programs. The benchmarks have their own, as they need other versions.
    """
    home = ROOT / (".venv-{}.{}".format(*sys.version_info) + "-bench" * (group == "bench"))
    programs = home / ("Scripts" if os.name == "nt" else "bin")
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:12]
    stamp = home / f"installed-{group}-{digest}"
    if not stamp.exists():
        if not (programs / "pip").exists():
            venv.create(home, with_pip=True, symlinks=os.name != "nt")
        wanted = ["--editable", f".[{EVERY_EXTRA if group in ('test', 'bench') else 'plot,h5ad'}]"]
        wanted += ["--group", group] if group else []
        call(programs / "python", "-m", "pip", "install", "--quiet", *wanted, cwd=ROOT)
        stamp.touch()
    return programs


def main(job="--help", *arguments):
    programs = install({"test": job, "lint": job, "bench": job, "wide": "bench"}.get(job))
    if job == "test":
        call(programs / "pytest", "-q", "-n", "2", *arguments, cwd=ROOT)
    elif job == "lint":
        for check in ("ruff check", "ruff format --check", "mypy", "lint-imports"):
            program, *flags = check.split()
            call(programs / program, *flags, cwd=ROOT)
    elif job == "bench":
        call(programs / "python", ROOT / "benchmarks/main.py", *arguments)
    elif job == "wide":
        call(programs / "python", ROOT / "benchmarks/wide.py", *arguments)
    else:
        call(programs / "briskmap", job, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
