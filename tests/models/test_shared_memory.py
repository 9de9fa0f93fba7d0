import os
import subprocess
import sys
from pathlib import Path

import pytest

# What a block may have on A100; on A10 and RTX 30; on L4 and RTX 40; and on H100.
LIMITS = {80: 166_912, 86: 101_376, 89: 101_376, 90: 232_448}


@pytest.mark.slow
@pytest.mark.parametrize("architecture", LIMITS)
def test_every_kernel_fits_in_a_cards_shared_memory(architecture, tmp_path):
    pytest.importorskip("triton")
    settings = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    words = [sys.executable, Path(__file__).with_name("shared_memory.py"), str(architecture)]
    done = subprocess.run(words, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert 0 < int(done.stdout) <= LIMITS[architecture]
