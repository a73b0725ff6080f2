"""PTX written in Python."""

from assay.languages import Language

LANGUAGE = Language({"tensara": ["pyptx"]}, package="pyptx")
