"""Kernels take other routes on other processors. Each must give the same images."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite import binding


@pytest.mark.parametrize(("name", "features"), [("haswell", "+avx2,+fma"), ("generic", "")])
def test_adaptive_agrees_with_its_twin_when_compiled_for(name, features, tmp_path):
    if features and not binding.get_host_cpu_features().get("avx2"):
        pytest.skip("this processor cannot run AVX2")
    target = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", "tests/methods/test_adaptive.py", "-k", "cpu and (twin or masked)"]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[2], env=os.environ | target, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
