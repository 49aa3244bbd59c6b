"""Kubernetes' rules for names and labels. Each check returns what is wrong, or None."""

import re

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_QUALIFIED = r"[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?"


def _check(text: str, limit: int, pattern: str, shape: str) -> str | None:
    if len(text) > limit:
        return f"must be no more than {limit} characters"
    if not re.fullmatch(pattern, text):
        return f"must consist of {shape}, and start and end with a letter or digit"
    return None


def check_dns_label(text: str, limit: int = 63) -> str | None:
    return _check(text, limit, _LABEL, "lower-case letters, digits and '-'")


def check_dns_subdomain(text: str) -> str | None:
    return _check(text, 253, rf"{_LABEL}(\.{_LABEL})*", "lower-case letters, digits, '-' and '.'")


def check_label_value(text: str) -> str | None:
    return _check(text, 63, _QUALIFIED, "letters, digits, '-', '_' and '.'") if text else None


def check_label_key(text: str) -> str | None:
    prefix, slash, name = text.rpartition("/")
    if slash and (problem := check_dns_subdomain(prefix)):
        return f"the part before '/' {problem}"
    return check_label_value(name) if name else "must have a name"
