"""Reading and changing stored pixels: the thumbnail that analysis sees, and the one pass that applies it."""
