"""MP4 and MOV at the level of their boxes: the picture is replaced, and everything else is copied as it is."""
