"""Recognizes directories that are named after a field visit or an SD card, not after a camera."""

import re

_YEAR = r"20[1-3]\d"
_TWO = r"[0-3]?\d"
_DATE = rf"""(?:
    {_YEAR}[-_.\ ]{_TWO}[-_.\ ]{_TWO} | {_YEAR}[01]\d[0-3]\d | {_TWO}[-_.]{_TWO}[-_.]{_YEAR}
)"""
_MONTH_NAME = r"""(?:
    jan(?:uary)? | feb(?:ruary)? | mar(?:ch)? | apr(?:il)? | may | june? | july? | aug(?:ust)?
  | sep(?:t|tember)? | oct(?:ober)? | nov(?:ember)? | dec(?:ember)?
)"""
_VISIT_DATE = rf"""(?:
    {_DATE} | {_YEAR}[-_.][01]\d | {_TWO}[-_.]{_TWO}[-_.]\d\d
  | (?:{_TWO}[-_.\ ]?)? {_MONTH_NAME} [-_.\ ]? (?:{_TWO},?[-_.\ ])? {_YEAR}
  | {_YEAR} [-_.\ ]? {_MONTH_NAME} (?:[-_.\ ]?{_TWO})?
)"""
_VISIT_WORD = r"(?:check|visit|pickup|retrieval|download|collection|service|trip|round)"
# Stricter than below a camera: `2024-05-01_ridge`, `2011` or `SD01` may be a site's name.
_VISIT = rf"""(?:
    (?:(?:{_VISIT_WORD}|deployment)[-_\ ]*)? {_VISIT_DATE}
    (?:[-_\ ]+(?:to[-_\ ]+)?{_VISIT_DATE})? (?:[-_\ ]*(?:{_VISIT_WORD}|deployment))?
  | {_VISIT_WORD}[-_\ \#]*\d+ (?:[-_\ ]+{_VISIT_DATE})?
)"""
_PARENT_VISIT = re.compile(
    rf"(?<![^/]) (?: {_VISIT} | {_YEAR}/(?:0[1-9]|1[0-2])(?:/{_TWO})? ) /",
    re.VERBOSE | re.IGNORECASE,
)
_CARD_OR_VISIT = re.compile(
    rf"""(^|/)(
        DCIM(/\d{{3}}[^/]*)?
      | (?-i:\d{{3}}(?=\d*[A-Z_])[A-Z0-9_]{{5}})            # 100RECNX, 101_BTCF
      | \d{{3}}(recnx|media|_btcf|ek113)
      | {_YEAR}(/{_TWO}(/{_TWO})?)?                         # 2024/05/01
      | {_YEAR}[-_.]{_TWO}
      | {_DATE}([-_\ ][^/]*)?                               # 2024-05-01_pickup
      | (check|visit|pickup|card|sd)[-_\ \#]*\d+
    )$""",
    re.VERBOSE | re.IGNORECASE,
)


def strip_visit_directories(path: str) -> str:
    """Return `path` without its trailing card and visit directories."""
    while match := _CARD_OR_VISIT.search(path):
        path = path[: match.start()]
    return path


def remove_parent_visits(camera: str) -> str:
    """Return `camera` without its parent visit directories: `Site/2024-05-11/C1` is `Site/C1`."""
    return _PARENT_VISIT.sub("", camera)
