from assay.building.cache import sha256_of_files

__all__ = ["sha256_of_files"]
