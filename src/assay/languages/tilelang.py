"""TileLang, which compiles through TVM."""

from assay.languages import Language

LANGUAGE = Language(
    {"kernelbench": ["tilelang"], "traceset": ["tilelang"]}, package="tilelang", fails_without_gpu=True
)
