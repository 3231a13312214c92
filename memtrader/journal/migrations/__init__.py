"""Brings a journal of an earlier format up to today's. `N.sql` or `to_N.py` takes it from the format before N to N."""
