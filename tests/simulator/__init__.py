"""The real step function under seeded crashes, freezes, duplicates, delays and store errors, in virtual time."""
