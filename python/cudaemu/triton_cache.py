"""Keys Triton's cache by each function's file too. Otherwise a copied or moved project gets the old place's lines."""

import hashlib
import os
from types import ModuleType
from typing import Any


def adapt(jit: ModuleType) -> None:
    key_of_text = jit.JITFunction.cache_key.fget

    def cache_key(function: Any) -> str:
        path = os.fsencode(os.path.abspath(function.fn.__code__.co_filename))
        return f"{key_of_text(function)}-{hashlib.sha256(path).hexdigest()}"

    jit.JITFunction.cache_key = property(cache_key)
