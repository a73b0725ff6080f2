"""TileLang, which compiles through TVM."""

from assay.languages import Language

LANGUAGE = Language(
    {"kernelbench": ["tilelang"], "traceset": ["tilelang"]},
    package="tilelang",
    fails_without_gpu=True,
    compilers=[
        "tilelang.jit:JITImpl.compile",
        "tilelang.jit:compile",
        "tilelang.jit:par_compile",
        "tilelang.jit.kernel:JITKernel.__init__",
    ],
    autotuners=[
        "tilelang.autotuner.tuner:AutoTuner.run",
        "tilelang.autotuner.tuner:AutoTuner._benchmark_target",
    ],
)
