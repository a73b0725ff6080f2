"""cuDNN's graph API for Python."""

from assay.languages import Language

LANGUAGE = Language(
    {"traceset": ["cudnn_frontend"]},
    title="cuDNN frontend",
    remedy="Install nvidia-cudnn-frontend.",
    package="cudnn",
    is_library=True,
)
