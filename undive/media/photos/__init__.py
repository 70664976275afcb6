"""Reading and writing photos, with everything in them that still holds once the colours have changed."""

from .formats import photo_format, read_photo, write_photo
from .photo import MAX_PIXELS, Photo
from .record import read_record

__all__ = ["MAX_PIXELS", "Photo", "photo_format", "read_photo", "read_record", "write_photo"]
