"""From a thumbnail to a `Correction`."""
