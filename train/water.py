"""Light through water and into a camera, in 16 spectral bands. It is a simulation, not a measurement of the sea."""

from typing import NamedTuple

import numpy as np

BANDS = np.linspace(400, 700, 16)  # nanometres
# Diffuse attenuation per metre from 400 to 700 nm, for Jerlov's water types (Marine Optics, 1976), clearest first.
JERLOV = {
    "I": (0.028, 0.022, 0.019, 0.018, 0.027, 0.043, 0.063, 0.089, 0.235, 0.305, 0.36, 0.42, 0.56),
    "IA": (0.038, 0.031, 0.026, 0.025, 0.032, 0.048, 0.067, 0.094, 0.24, 0.31, 0.37, 0.43, 0.57),
    "IB": (0.051, 0.042, 0.036, 0.033, 0.042, 0.054, 0.072, 0.099, 0.245, 0.315, 0.375, 0.435, 0.58),
    "II": (0.096, 0.081, 0.068, 0.062, 0.07, 0.076, 0.089, 0.115, 0.26, 0.335, 0.4, 0.465, 0.61),
    "III": (0.185, 0.16, 0.135, 0.116, 0.115, 0.116, 0.12, 0.148, 0.295, 0.375, 0.445, 0.52, 0.66),
    "C1": (0.51, 0.36, 0.25, 0.17, 0.14, 0.13, 0.12, 0.15, 0.3, 0.37, 0.45, 0.51, 0.65),
    "C3": (0.78, 0.54, 0.39, 0.29, 0.22, 0.2, 0.19, 0.21, 0.33, 0.4, 0.46, 0.56, 0.71),
    "C5": (1.1, 0.78, 0.56, 0.43, 0.36, 0.31, 0.3, 0.33, 0.4, 0.48, 0.54, 0.65, 0.8),
    "C7": (1.6, 1.2, 0.89, 0.71, 0.58, 0.49, 0.46, 0.46, 0.48, 0.54, 0.63, 0.78, 0.92),
}
ATTENUATION = np.array([np.interp(BANDS, np.linspace(400, 700, 13), row) for row in JERLOV.values()])
RANGES = np.geomspace(1, 300, 96)  # the distances that are worked out, as multiples of the nearest
RED_FILTER = np.interp(BANDS, (400, 500, 560, 600), (0.35, 0.25, 0.4, 1))


def step(edge: float) -> np.ndarray:
    return 1 / (1 + np.exp((edge - BANDS) / 10))


PRIMARIES = np.stack([step(590), step(490) - step(590), 1 - step(490)], 1)  # (bands, 3): they sum to one


class Optics(NamedTuple):
    """For each of `RANGES`: what the camera records of a surface's linear RGB is `matrices @ rgb + veils`."""

    matrices: np.ndarray  # (ranges, 3, 3)
    veils: np.ndarray  # (ranges, 3)
    transmission: np.ndarray  # (ranges,): the share of green light that arrives


def sensor(rng: np.random.Generator) -> np.ndarray:
    """(3, bands), each summing to one."""
    peaks, widths = rng.normal((600, 530, 460), 6), np.array([29, 41, 33]) * rng.uniform(0.9, 1.15)
    curves = np.exp(-0.5 * ((BANDS - peaks[:, None]) / widths[:, None]) ** 2)
    curves[0] += rng.uniform(0, 0.1) * curves[1]
    return curves / curves.sum(1, keepdims=True)


def random_optics(rng: np.random.Generator, albedo: float, shallow: bool) -> Optics:
    """Some water, some light and some camera. `albedo` is the scene's mean, and `shallow` water is a pool's."""
    kind = np.clip(rng.normal(3, 2.1), 0, len(ATTENUATION) - 1.001)
    kind = kind / 3 if shallow else kind
    diffuse = ATTENUATION[int(kind)] + kind % 1 * (ATTENUATION[int(kind) + 1] - ATTENUATION[int(kind)])
    scattering = rng.uniform(0.03, 0.3) * (1 + 0.4 * max(kind - 4, 0)) * (BANDS / 550) ** -rng.uniform(0, 2)
    scattering = scattering / 5 if shallow else scattering
    beam = 0.85 * diffuse + scattering
    nearest = min(np.exp(rng.uniform(np.log(0.4), np.log(4))), rng.uniform(0.1, 0.8) / beam.min())
    if rng.random() < 0.15:  # nothing is near
        nearest = rng.uniform(1, 2.5) / beam.min()
    through = np.exp(-beam * nearest * RANGES[:, None])
    daylight = np.exp(-diffuse * min(3 if shallow else 22, 3.2 / diffuse.min()) * rng.random())
    daylight /= daylight.max()
    light, veil = daylight * np.ones_like(through), daylight * scattering / beam
    veil *= albedo * rng.uniform(0.15, 1.1) * daylight.mean() / veil.mean()
    if rng.random() < 0.1:  # a lamp beside the camera, whose light crosses the water twice
        lamp = np.exp(-diffuse * nearest * RANGES[:, None]) * (BANDS / 550) ** rng.uniform(-1, 1) / RANGES[:, None]
        ambient = rng.random() ** 2
        light, veil = ambient * light + lamp, (0.1 + ambient) * veil

    curves = sensor(rng)
    to_rgb = np.linalg.inv(curves @ PRIMARIES)  # right in air: this is what empties the red channel under water
    if rng.random() < 0.05:
        curves = curves * RED_FILTER
    matrices, veils = (curves * (light * through)[:, None]) @ PRIMARIES, (veil * (1 - through)) @ curves.T
    grey = albedo * matrices[12].sum(1) + veils[12]
    balance = np.clip((grey[1] / grey) ** rng.uniform(0, 0.8), 0.5, rng.uniform(1.5, 4))
    balance *= np.exp(rng.normal((0, 0, 0.1), (0.1, 0, 0.2)))
    develop, green = to_rgb * balance, through[:, 7]
    return Optics((develop @ matrices).astype("f"), (veils @ develop.T).astype("f"), green.astype("f"))
