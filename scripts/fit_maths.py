"""Derives the constants of portable maths, and prints lang/src/maths/maths.h.

Needs NumPy. Changing a constant changes results, and so the digests that users have recorded.
"""

from collections.abc import Callable
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Curve = Callable[[Values], Values]


def inverse_tangent(n: int, sign: int) -> Fraction:
    """atan(1 / n) for a sign of -1, and atanh(1 / n) for +1, to over 300 bits."""
    return sum(
        (Fraction(sign**k, (2 * k + 1) * n ** (2 * k + 1)) for k in range(100)),
        Fraction(),
    )


PI = 16 * inverse_tangent(5, -1) - 4 * inverse_tangent(239, -1)
LN2 = 2 * inverse_tangent(3, 1)
LN10 = 3 * LN2 + 2 * inverse_tangent(9, 1)


def single(value: float | Fraction) -> float:
    return float(np.float32(float(value)))


def literal(value: float) -> str:
    mantissa, exponent = value.hex().split("p")
    return f"{mantissa.rstrip('0')}p{exponent}f"


def split(
    name: str, value: Fraction, parts: int, first_step: Fraction | None = None
) -> None:
    """Prints floats that add up to `value`. The first is a multiple of `first_step`."""
    for part in range(1, parts + 1):
        step = first_step if part == 1 else None
        piece = single(round(value / step) * step if step else value)
        print(f"#define {name}_{part} {literal(piece)}")
        value -= Fraction(piece)


def minimax(basis: Values, target: Values) -> Values:
    """Lawson's method: least squares, with the weights moved to where the error is largest."""
    weights = np.ones(len(target))
    for _ in range(500):
        root = np.sqrt(weights)
        solution = np.linalg.lstsq(basis * root[:, None], target * root, rcond=None)[0]
        weights *= np.abs(basis @ solution - target)
        weights /= weights.sum()
    return np.asarray(solution)


def fit(
    name: str, function: Curve, head: Curve, powers: range, low: float, high: float
) -> None:
    """Prints P, for which head(x) + x^powers.start * P(x^powers.step) is nearest to `function`.

    Each coefficient is rounded to a float before the later ones are fitted, so they make up for it.
    """
    x = (low + high) / 2 + (high - low) / 2 * np.cos(
        np.pi * (np.arange(2000) + 0.5) / 2000
    )
    x = x[np.abs(x) > 1e-3]
    basis = np.stack([x**power / function(x) for power in powers], axis=1)
    error = 1 - head(x) / function(x)
    coefficients = []
    for column in range(len(powers)):
        coefficients.append(single(minimax(basis[:, column:], error)[0]))
        error -= coefficients[-1] * basis[:, column]
    horner = literal(coefficients.pop())
    for coefficient in reversed(coefficients):
        horner = f"fma({horner}, x, \\\n    {literal(coefficient)})"
    print(
        f"\n/* Relative error 2^{np.log2(np.abs(error).max()):.1f} from {low} to {high}. */"
    )
    print(f"#define {name}(x) {horner}")


def main() -> None:
    print("/* The constants of maths.cl, as scripts/fit_maths.py prints them. */\n")
    split("HALF_PI", PI / 2, 3)
    # With 16 bits, the first part times any exponent is exact.
    split("LN2", LN2, 2, Fraction(1, 1 << 16))
    split("LOG2_E", 1 / LN2, 2)
    split("LOG10_E", 1 / LN10, 2)
    print("\n/* The binary digits of 2 / pi, from that of weight 2^8. */")
    digits = int(2 / PI * 2 ** (7 * 32 - 9))
    for word in range(7):
        print(
            f"#define TWO_OVER_PI_{word} {digits >> 32 * (6 - word) & 0xFFFFFFFF:#010x}u"
        )
    fit("EXP_TAIL", np.exp, lambda x: 1 + x, range(2, 7), -0.3468, 0.3468)
    fit("LOG_TAIL", np.log1p, lambda x: x, range(2, 11), -0.293, 0.4143)
    fit("ATANH_TAIL", np.arctanh, lambda x: x, range(3, 11, 2), 0, 0.1716)
    fit("SIN_TAIL", np.sin, lambda x: x, range(3, 9, 2), 0, 0.79)
    fit("COS_TAIL", np.cos, np.ones_like, range(2, 10, 2), 0, 0.79)
    fit("TANH_TAIL", np.tanh, lambda x: x, range(3, 13, 2), 0, 0.625)


if __name__ == "__main__":
    main()
