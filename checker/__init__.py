"""Checks Siding's promises from outside, on three real brokers and under faults. It shares no code with Siding."""
