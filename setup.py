"""Builds the compiled modules. Everything else is in pyproject.toml."""

import os
import sys

from Cython.Build import cythonize
from setuptools import Extension, setup

# C++17 for std::to_chars: the shortest exact spelling of a float, whatever the locale. It came with GCC 11,
# and with macOS 13.3.
flags = ["-std=c++17", "-O3", *(["-mmacosx-version-min=13.3"] if sys.platform == "darwin" else [])]
# Python's own flags add debugging information, which is most of each module's size. Your own LDFLAGS keep it.
strip = [] if os.getenv("LDFLAGS") else ["-Wl,-S"]

setup(
    ext_modules=cythonize(
        Extension("*", ["bridge/*/*.pyx"], language="c++", extra_compile_args=flags, extra_link_args=strip),
        build_dir="build/cython",
        compiler_directives={"language_level": 3, "boundscheck": False, "wraparound": False},
    )
)
