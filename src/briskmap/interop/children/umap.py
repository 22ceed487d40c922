"""What `import umap` finds in a worker process of a program that called `accelerate`.

multiprocessing and joblib hand `sys.path` to their workers, but not `sys.meta_path`.
"""

import sys
from importlib import import_module

from briskmap.interop.accelerate import accelerate

del sys.modules[__name__]
accelerate()
import_module(__name__)
