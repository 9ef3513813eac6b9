"""Makes the synthetic input arrays of the examples, beside their job files. Needs NumPy."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

random = np.random.default_rng(1)


def save(name: str, values: ArrayLike, dtype: str) -> None:
    np.save(Path(__file__).parent / name, np.asarray(values).astype(dtype))


def camera() -> None:
    """A chart of colour patches, as a noisy 12-bit RGGB sensor sees it."""
    chart = random.uniform(0.02, 0.9, (4, 6, 3)).repeat(16, axis=0).repeat(16, axis=1)
    y, x = np.indices(chart.shape[:2])
    light = (chart / [1.9, 1.0, 1.6])[y, x, y % 2 + x % 2]
    save(
        "camera/raw.npy",
        256 + light * (4095 - 256) + random.normal(0, 8, light.shape),
        "u2",
    )


def radar() -> None:
    """Four pulses' echoes from targets in range bins 100 and 300, no stronger than the noise."""
    chirp = np.exp(1j * np.pi * (np.arange(64) - 32) ** 2 / 64)
    echoes = (
        random.normal(size=(4, 512)) + 1j * random.normal(size=(4, 512))
    ) / np.sqrt(2)
    echoes[:, 100:164] += chirp
    echoes[:, 300:364] += 0.7j * chirp
    save("radar/echoes.npy", echoes, "c8")
    save("radar/taps.npy", chirp.conj(), "c8")


def matmul() -> None:
    save("matmul/a.npy", random.normal(size=(50, 70)), "f4")
    save("matmul/b.npy", random.normal(size=(70, 40)), "f4")


def heat() -> None:
    """A plate at 20 degrees, with part of one edge at 100."""
    plate = np.full((48, 64), 20)
    plate[0, 16:48] = 100
    save("heat/plate.npy", plate, "f4")


def options() -> None:
    """Spot, strike, years and volatility."""
    save(
        "options/book.npy",
        random.uniform([50, 50, 0.1, 0.1], [150, 150, 3, 0.6], (1024, 4)),
        "f4",
    )


if __name__ == "__main__":
    for make in (camera, radar, matmul, heat, options):
        make()
