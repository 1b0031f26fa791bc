"""Names for the array types that pass between layers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Pixels = NDArray[np.uint8]
Arrays = dict[str, Array]
