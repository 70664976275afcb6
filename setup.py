"""For tools that still call this file. The metadata is in pyproject.toml."""

from setuptools import setup

setup()
