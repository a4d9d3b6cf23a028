"""The state behind one recorded outcome: the journal, leases, effects and timers."""
