"""From an input to its result: a video, a photo, a folder or a live feed."""
