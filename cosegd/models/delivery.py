"""Find a file of the driver's on a worker that does not share its disk."""

import os
from pathlib import Path

FOLDER_VARIABLE = "COSEGD_DELIVERED"


def locate(file: Path) -> Path:
    """The copy that the driver sent to this worker, or else the driver's own."""
    delivered = Path(os.environ.get(FOLDER_VARIABLE, file.parent), file.name)
    return delivered if delivered.exists() else file
