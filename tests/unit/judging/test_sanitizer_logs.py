from assay.judging.coordinator.compute_sanitizer import own_faults

LOG = """\
========= COMPUTE-SANITIZER
========= Invalid __global__ read of size 4 bytes
=========     at copy(const float *, float *)+0x70 in /scratch/cuda.cu:2
=========     by thread (0,0,0) in block (1,0,0)
========= 
========= Uninitialized __global__ memory read of size 4 bytes
=========     at some_library_kernel+0x10
========= 
========= ERROR SUMMARY: 2 errors
"""  # noqa: W291


def test_only_faults_in_the_candidates_code_count_and_they_name_its_line():
    kernel = "__global__ void copy(const float* x, float* y) {\n  y[0] = x[99];\n}"
    faults = list(own_faults(LOG, {"cuda.cu": kernel}, "mine.py", f'import torch\nSOURCE = """\n{kernel}"""'))
    assert faults == ["Invalid __global__ read of size 4 bytes at mine.py:4: y[0] = x[99];"]
