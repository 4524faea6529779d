"""Servers are started as in tests/http."""

from tests.http.conftest import serve  # noqa: F401
