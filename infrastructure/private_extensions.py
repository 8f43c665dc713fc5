"""Loading an SQLite extension into apsw without breaking a host that loads extensions through `sqlite3`.

A process can hold two SQLites. An extension keeps the one that loaded it in a global, `sqlite3_api`, and on Linux every
extension uses the global of the first that was loaded. So ours are copies that bind to their own symbols.
"""

import ctypes
import os
import shutil
import sys
import tempfile
from pathlib import Path


def private_copy(library: Path) -> str:
    """Load a private copy of an extension, and return the path for `load_extension`. Call it once for a library."""
    if sys.platform != "linux" or not hasattr(os, "RTLD_DEEPBIND"):
        return str(library)
    apart = os.RTLD_NOW | os.RTLD_LOCAL | os.RTLD_DEEPBIND
    try:
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copy(library, Path(folder) / library.name)
            ctypes.CDLL(str(copy), apart)
    except OSError:  # the temporary folder is missing, full or mounted noexec
        ctypes.CDLL(str(library), apart)
        return str(library)
    # SQLite is about to publish the copy's symbols. The original goes first, to be what later extensions bind to.
    ctypes.CDLL(str(library), os.RTLD_NOW | os.RTLD_GLOBAL)
    return str(copy)  # the loader knows a loaded library by its path, even once the file is gone
