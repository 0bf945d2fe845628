"""Times attnc beside its peers: PYTHONPATH=build/python python tools/bench --help"""

import sys

import torch

import attnc
from measurement import gpu_timer
from options import parse_options
from runner import run

options = parse_options(sys.argv[1:])
if not torch.cuda.is_available():
    sys.exit("error: the benchmark needs a CUDA device, and torch finds none")
try:
    target = attnc.device_arch(torch.cuda.current_device())
    passed = run(options, "cuda", torch.cuda.get_device_name(), target, gpu_timer(options.rep_ms))
except (attnc.Error, OSError) as error:
    sys.exit(f"error: {error}")
sys.exit(0 if passed else 1)
