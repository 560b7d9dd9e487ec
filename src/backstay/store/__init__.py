"""What Backstay keeps: grants, counters, the log, approvals, snapshots and leases."""
