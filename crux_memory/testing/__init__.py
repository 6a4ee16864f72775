"""Conformance suites for your own blocks and stores. They need no test framework."""

from crux_memory.testing.blocks import BLOCK_CHECKS, check_block
from crux_memory.testing.stores import STORE_CHECKS, check_store

__all__ = ["BLOCK_CHECKS", "STORE_CHECKS", "check_block", "check_store"]
