"""Tests of what a project configures beside its graphs."""
