"""Servers are started as in tests/http."""

from tests.http.conftest import serve_for_module  # noqa: F401
