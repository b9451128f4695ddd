"""The stored bytes: every pack and parse, and the migrations from earlier formats. Pure.

Nothing outside this package knows how a record is laid out. `records.py` says how to add a field.
"""
