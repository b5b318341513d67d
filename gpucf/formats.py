"""The version of what is stored in Redis and in saved models."""

from gpucf.errors import UnsupportedFormat

FORMAT_VERSION = 2


def check_format(found: int) -> None:
    if found > FORMAT_VERSION:
        raise UnsupportedFormat(
            f"the data has format {found}, and this gpucf reads formats up to {FORMAT_VERSION}; "
            "upgrade gpucf"
        )
