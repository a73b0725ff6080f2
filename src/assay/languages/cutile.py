"""NVIDIA's cuTile."""

from assay.languages import Language

LANGUAGE = Language({"tensara": ["cutile"], "traceset": ["cutile"]}, package="cuda.tile")
