"""BRIDGE: 87 clinical text tasks in nine languages, as one table and seven families of answer format."""
