"""The frozen package of bundled.cc."""

import importlib.metadata
import json
import sys

from . import _counter  # type: ignore[attr-defined]


def issue() -> str:
    specs = [getattr(module, "__spec__", None) for module in sys.modules.values()]
    origins = [str(spec.origin) for spec in specs if spec]
    return json.dumps(
        {
            "ticket": _counter.next(),
            "version": importlib.metadata.version("tickets"),
            "path": sys.path,
            "py_files": [origin for origin in origins if origin.endswith(".py")],
        }
    )
