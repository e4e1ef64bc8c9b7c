"""The tissue autoencoder beside least squares."""

import time
from typing import Any

import numpy as np

from ...core.progress import Progress
from ...core.statistics import estimate, format_estimate
from ...models.catalogue import Entry
from ...models.runner import load_model
from ...models.tissue_ranges import PUBLISHED_PROTOCOL
from ...pipelines.hybrid.signal import fit_least_squares, simulate
from .selection import Selection


def measure(entry: Entry, selection: Selection, progress: Progress) -> dict[str, Any]:
    """On simulated signals, so no cohort is read."""
    model = load_model(entry.folder)
    metrics = {}
    count = 500
    for snr in (20, 50, 100):
        signals, truth = simulate(np.random.default_rng([2**31, snr]), count, 1 / snr)
        methods: dict[str, Any] = {
            "autoencoder": lambda some: model.run(some)[0],
            "least_squares": lambda some: fit_least_squares(some, PUBLISHED_PROTOCOL, progress),
        }
        for name, method in methods.items():
            method(signals[:1])
            started = time.perf_counter()
            errors = np.abs(method(signals) - truth)[:, :3].mean(1)
            metrics[f"{name}_microseconds_snr_{snr}"] = estimate([(time.perf_counter() - started) / count * 1e6])
            metrics[f"{name}_fraction_error_snr_{snr}"] = estimate(errors)
    summary = (
        f"Mean error of the fractions on {count} simulated signals at SNR 50: "
        f"{format_estimate(metrics['autoencoder_fraction_error_snr_50'])}; "
        f"least squares {format_estimate(metrics['least_squares_fraction_error_snr_50'])}."
    )
    return {"summary": summary, "metrics": metrics}
