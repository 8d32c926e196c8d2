"""Builds the compiled modules. Everything else is in pyproject.toml."""

from Cython.Build import cythonize
from setuptools import Extension, setup

setup(
    ext_modules=cythonize(
        # C++17 for std::to_chars: the shortest exact spelling of a float, whatever the locale.
        Extension("*", ["bridge/*/*.pyx"], language="c++", extra_compile_args=["-std=c++17", "-O3"]),
        build_dir="build/cython",
        compiler_directives={"language_level": 3, "boundscheck": False, "wraparound": False},
    )
)
