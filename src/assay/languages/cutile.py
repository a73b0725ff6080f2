"""NVIDIA's cuTile."""

from assay.languages import Language

LANGUAGE = Language(
    {"tensara": ["cutile"], "traceset": ["cutile"]},
    title="cuTile",
    remedy="Install cuda-tile.",
    package="cuda.tile",
)
