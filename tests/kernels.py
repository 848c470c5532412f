"""Finding the package's numba kernels."""

import sys

from numba.extending import is_jitted


def get_loaded_kernels():
    """Return the kernels of the imported modules by qualified name. Functions that are only inlined are omitted."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("cmote.")]
    values = (value for module in modules for value in list(vars(module).values()))
    return {
        f"{value.__module__}.{value.__name__}": value
        for value in values
        if is_jitted(value) and not value.targetoptions.get("forceinline")
    }
