"""Value types and pure rules, without I/O."""
