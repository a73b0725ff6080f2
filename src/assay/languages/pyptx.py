"""PTX written in Python."""

from assay.languages import Language

LANGUAGE = Language({"tensara": ["pyptx"]}, title="PyPTX", remedy="Install pyptx.", package="pyptx")
