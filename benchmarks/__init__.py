"""Workloads for `make bench`. Without this file, a package of this name in Opacus's wheel would win."""
