"""What Backstay keeps: grants, counters and the log."""
