"""ThunderKittens, a library of CUDA headers."""

from assay.languages import HeaderLibrary, Language

LANGUAGE = Language(
    {"kernelbench": ["thunderkittens"]},
    title="ThunderKittens",
    is_compiled=True,
    remedy="Set THUNDERKITTENS_ROOT to a checkout of ThunderKittens.",
    headers=HeaderLibrary(
        "THUNDERKITTENS_ROOT",
        "/root/ThunderKittens",
        ["include", "prototype"],
        ["kittens.cuh", "prototype.cuh"],
    ),
)
