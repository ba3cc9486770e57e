"""HealthBench: conversations about health, each with criteria that physicians wrote for it."""
