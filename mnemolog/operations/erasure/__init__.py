"""Erasing, reviewing what an erasure left, and finding what to erase. Start with `eraser.py`."""
