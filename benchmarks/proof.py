"""Runs the proofs that nothing is lost at their full size. Usage: python benchmarks/proof.py"""

import sys
from pathlib import Path

import pytest

if __name__ == "__main__":
    sys.exit(
        pytest.main([str(Path(__file__).parents[1] / "tests/stores/test_proof.py"), "--long", "-v", *sys.argv[1:]])
    )
