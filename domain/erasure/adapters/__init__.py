"""Where the framework adapters keep further copies of a message. The rest of erasure uses only `adapter_copies.py`.

The copies are recognised by what is stored, so these rules need no framework and cover what the first release wrote.
"""
