"""What the tissue autoencoder and the signal model agree on."""

import numpy as np

LOW = np.array([0.3, 0.7, 2.7, 20, 40, 500])
HIGH = np.array([0.7, 1.7, 3.0, 70, 100, 1000])
"""The limits of the diffusivities (1e-3 mm2/s) and T2 (ms) of epithelium, stroma and lumen."""
PUBLISHED_PROTOCOL = np.array([(b, echo) for b in (0, 150, 1000, 1500) for echo in (0, 13, 93, 143)], float)
"""Rows of b (s/mm2) and echo time after the shortest (ms)."""
