"""Low-precision numerics with every bit defined, on numpy arrays, ml_dtypes arrays and torch tensors.

>>> q = lowp.convert(x, "e4m3", saturate=True)
>>> w = lowp.quantize(x, "mxfp4")
>>> d = lowp.matmul(a, w, trans_b=True, accumulate="exact")
>>> lowp.testing.assert_matmul(got, a, w, trans_b=True)
"""

from . import _native, testing
from ._arrays import Codes
from ._convert import convert
from ._files import Checkpoint, load
from ._layout import pack, unpack
from ._product import matmul
from ._scaled import Scaled, quantize

__all__ = ["Checkpoint", "Codes", "Scaled", "convert", "load", "matmul", "pack", "quantize", "testing", "unpack"]
__version__: str = _native.VERSION
