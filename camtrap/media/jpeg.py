"""Hashes the image data of a JPEG, so that edited tags and trailers do not change its identity."""

import hashlib
import re

_START_OF_SCAN = 0xDA
_END_OF_IMAGE = 0xD9
_COMMENT = 0xFE
_APPLICATION_MARKERS = range(0xE0, 0xF0)

# Inside scan data FF is followed by 00 or a restart marker; anything else starts a segment.
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")


def hash_image_data(content: bytes, nonce: bytes = b"") -> str:
    """Return the SHA-256 of `nonce`, the tables and the compressed scans.

    Raises:
        ValueError: If the end-of-image marker is missing.
    """
    digest = hashlib.sha256(nonce)
    view = memoryview(content)
    position = 2  # After the start-of-image marker.
    in_scan = False
    while match := _MARKER.search(content, position):
        marker_start, marker_end = match.span()
        if in_scan:
            digest.update(view[position:marker_start])
        marker = content[marker_end - 1]
        if marker == _END_OF_IMAGE:
            return digest.hexdigest()
        segment_length = int.from_bytes(view[marker_end : marker_end + 2])
        position = marker_end + segment_length
        if marker != _COMMENT and marker not in _APPLICATION_MARKERS:
            digest.update(view[marker_start:position])
        in_scan = marker == _START_OF_SCAN
    raise ValueError("the JPEG is cut short")
