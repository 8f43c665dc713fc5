"""The rules for what an erasure takes. They read the log and the links that they are given, and nothing else.

Start with `closure.py`, which applies the others. `mnemolog/operations/erasure/eraser.py` carries out what it finds.
"""
