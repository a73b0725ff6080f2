"""cuDNN's graph API for Python."""

from assay.languages import Language

LANGUAGE = Language({"traceset": ["cudnn_frontend"]}, package="cudnn", is_library=True)
