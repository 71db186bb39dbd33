"""The alternatives that sightmark is measured against. docs/benchmarks.md defines each."""
