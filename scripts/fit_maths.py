"""Derives the constants of portable maths, and writes lang/src/maths/float.h and double.h.

Needs NumPy and mpmath. Changing a constant changes results, and so the digests that users have
recorded.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpmath as mp  # type: ignore
import numpy as np
from numpy.typing import NDArray

Number = Any  # mpmath has no type annotations.
Curve = Callable[[Number], Number]
Values = NDArray[np.float64]

mp.mp.prec = 200


@dataclass(frozen=True)
class Format:
    name: str
    bits: int
    precision: int
    suffix: str
    # Angles from 2^far_exponent up are reduced with so many words of 2 / pi.
    far_exponent: int
    far_words: int

    def rounded(self, value: Number) -> float:
        with mp.workprec(self.precision):
            return float(+mp.mpf(value))

    def literal(self, value: Number) -> str:
        mantissa, exponent = self.rounded(value).hex().split("p")
        return f"{mantissa.rstrip('0')}p{exponent}{self.suffix}"


FLOAT = Format("float", 32, 24, "f", 16, 7)
DOUBLE = Format("double", 64, 53, "", 32, 19)


@dataclass(frozen=True)
class Fit:
    """Asks for the P that brings head(x) + x^first * P(x^step) nearest to function(x)."""

    name: str
    function: Curve
    low: float
    high: float
    # The length of P for each format.
    terms: dict[Format, int]
    head: Curve = lambda _: 0
    first: int = 0
    step: int = 1


def terms(for_float: int, for_double: int) -> dict[Format, int]:
    return {FLOAT: for_float, DOUBLE: for_double}


def same(x: Number) -> Number:
    return x


def unfolded(curve: Curve, centre: float) -> Curve:
    """`curve` of x, as a function of (x - centre) / (x + centre)."""
    return lambda t: curve(centre * (1 + t) / (1 - t))


def erfc_factor(x: Number) -> Number:
    return mp.erfc(x) * mp.exp(x * x) * (x + 0.5)


def gamma_factor(x: Number) -> Number:
    return mp.exp(mp.loggamma(x) - (x - 0.5) * (mp.log(x) - 1))


def lgamma_factor(x: Number) -> Number:
    return mp.loggamma(x) / (x - 1) / (x - 2)


FITS = [
    Fit("EXP_TAIL", mp.exp, -0.3468, 0.3468, terms(5, 11), lambda x: 1 + x, 2),
    Fit("LOG_TAIL", mp.log1p, -0.293, 0.4143, terms(9, 21), same, 2),
    Fit("ATANH_TAIL", mp.atanh, 0, 0.1716, {FLOAT: 4}, same, 3, 2),
    Fit("ATANH_REST", mp.atanh, 0, 0.1716, {DOUBLE: 8}, lambda x: x + x**3 / 3, 5, 2),
    Fit("CBRT_GUESS", mp.cbrt, 0.35, 2.83, terms(6, 14)),
    Fit("SIN_TAIL", mp.sin, 0, 0.79, terms(3, 7), same, 3, 2),
    Fit("COS_TAIL", mp.cos, 0, 0.79, terms(4, 7), lambda _: 1, 2, 2),
    Fit("ASIN_TAIL", mp.asin, 0, 0.5, terms(5, 13), same, 3, 2),
    Fit("ATAN_TAIL", mp.atan, 0, 1, terms(9, 21), same, 3, 2),
    Fit("SINH_TAIL", mp.sinh, 0, 1, terms(4, 7), same, 3, 2),
    Fit("TANH_TAIL", mp.tanh, 0, 0.625, terms(5, 12), same, 3, 2),
    Fit("ERF_TAIL", mp.erf, 0, 0.75, terms(6, 11), same, 1, 2),
    Fit("ERFC_FACTOR", unfolded(erfc_factor, 3), -0.6, 0.81, terms(10, 23)),
    Fit("GAMMA_FACTOR", unfolded(gamma_factor, 1), 0, 1, terms(9, 21)),
    Fit("LGAMMA_FACTOR", unfolded(lgamma_factor, 1.25), -0.43, 0.48, terms(11, 25)),
]


def chebyshev_nodes(low: float, high: float, count: int) -> list[Number]:
    cosines = np.cos(np.pi * (np.arange(count) + 0.5) / count)
    return [mp.mpf(x) for x in (low + high) / 2 + (high - low) / 2 * cosines]


def minimax(basis: Values, target: Values) -> Values:
    """Lawson's method: least squares, with the weights moved to where the error is largest."""
    weights = np.ones(len(target))
    for _ in range(500):
        root = np.sqrt(weights)
        solution = np.linalg.lstsq(basis * root[:, None], target * root, rcond=None)[0]
        weights *= np.abs(basis @ solution - target)
        weights /= weights.sum()
    return np.asarray(solution)


def float_coefficients(fit: Fit, points: list[Number], powers: range) -> list[float]:
    """Each is rounded before the later ones are fitted, so they make up for it."""
    values = [(x, fit.function(x)) for x in points]
    basis = np.array([[x**power / y for power in powers] for x, y in values], float)
    error = np.array([1 - fit.head(x) / y for x, y in values], float)
    coefficients = []
    for column in range(len(powers)):
        coefficients.append(FLOAT.rounded(minimax(basis[:, column:], error)[0]))
        error -= coefficients[-1] * basis[:, column]
    return coefficients


def double_coefficients(fit: Fit, powers: range) -> list[float]:
    """By interpolation, since NumPy's least squares has too few digits for these."""
    nodes = chebyshev_nodes(fit.low**fit.step, fit.high**fit.step, len(powers))
    points = [mp.sqrt(node) if fit.step == 2 else node for node in nodes]
    basis = mp.matrix([[x**power for power in powers] for x in points])
    tails = mp.matrix([fit.function(x) - fit.head(x) for x in points])
    return [DOUBLE.rounded(coefficient) for coefficient in mp.lu_solve(basis, tails)]


def polynomial(real: Format, fit: Fit) -> Iterator[str]:
    points = [x for x in chebyshev_nodes(fit.low, fit.high, 2000) if abs(x) > 1e-3]
    powers = range(fit.first, fit.first + fit.step * fit.terms[real], fit.step)
    if real == FLOAT:
        coefficients = float_coefficients(fit, points, powers)
    else:
        coefficients = double_coefficients(fit, powers)

    def error(x: Number) -> Number:
        tail = sum(factor * x**power for factor, power in zip(coefficients, powers))
        return abs((fit.head(x) + tail) / fit.function(x) - 1)

    worst = float(mp.log(max(map(error, points)), 2))
    yield f"\n/* Relative error 2^{worst:.1f} from {fit.low} to {fit.high}. */"
    horner = real.literal(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        horner = f"fma({horner}, x, \\\n    {real.literal(coefficient)})"
    yield f"#define {fit.name}(x) {horner}"


def split(
    real: Format, name: str, value: Number, parts: int, first_bits: int = 0
) -> Iterator[str]:
    """Numbers that add up to `value`. The first may be held to `first_bits` bits."""
    for part in range(1, parts + 1):
        with mp.workprec(first_bits if first_bits and part == 1 else real.precision):
            piece = +value
        yield f"#define {name}_{part} {real.literal(piece)}"
        value -= piece


def two_over_pi(real: Format) -> Iterator[str]:
    weight = real.precision - real.far_exponent
    yield f"\n/* The binary digits of 2 / pi, from that of weight 2^{weight}. */"
    length = real.far_words * real.bits
    with mp.workprec(length + 64):
        digits = int(mp.ldexp(2 / mp.pi, length - weight - 1))
    for index in range(real.far_words):
        word = (digits >> length - real.bits * (index + 1)) % 2**real.bits
        suffix = "u" if real == FLOAT else "ul"
        yield f"#define TWO_OVER_PI_{index} 0x{word:0{real.bits // 4}x}{suffix}"


def header(real: Format) -> Iterator[str]:
    yield f"/* The constants for {real.name}, as scripts/fit_maths.py writes them. */\n"
    yield from split(real, "HALF_PI", mp.pi / 2, 3)
    yield from split(real, "INVERSE_PI", 1 / mp.pi, 2)
    # The first part is so short that its product with any exponent is exact.
    yield from split(real, "LN2", mp.log(2), 2, 16 if real == FLOAT else 42)
    yield from split(real, "LN10", mp.log(10), 2)
    yield from split(real, "LOG2_E", 1 / mp.log(2), 2)
    yield from split(real, "LOG10_E", 1 / mp.log(10), 2)
    if real == DOUBLE:
        yield from split(real, "THIRD", mp.mpf(1) / 3, 2)
    yield f"#define LN2 {real.literal(mp.log(2))}"
    yield f"#define SQRT_HALF {real.literal(mp.sqrt(0.5))}"
    yield from two_over_pi(real)
    for fit in FITS:
        if real in fit.terms:
            yield from polynomial(real, fit)


def main() -> None:
    folder = Path(__file__).parent.parent / "lang/src/maths"
    for real in (FLOAT, DOUBLE):
        (folder / f"{real.name}.h").write_text("\n".join(header(real)) + "\n")


if __name__ == "__main__":
    main()
