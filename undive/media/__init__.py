"""Reading and writing photos and video. Nothing here knows of the model."""
