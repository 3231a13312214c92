"""Tests of a result: the audit, ablations, what moved a decision, and sweeps."""
