"""The sign and the currency that may stand around a number's digits."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from treadle.errors import quoted

_LOOKALIKES = str.maketrans(
    "\u2212\uff0d\u2010\u2011\u2013\u2014\uff0b\uff08\uff09\uff0e\uff0c\u2019\xa0\u202f\u2009",
    "------+().,'   ",
    "\u200e\u200f\u061c",  # which right-to-left languages put around a sign
)
# In `7,-` and `500/-` the dash is no minus: it stands for the cents.
_AMOUNT = re.compile(r"(\D{0,20}?)([.,]?\d(?:.*\d)?[.,]?)((?<=[.,])--?|/-)?(\D{0,20})")
_WORD = re.compile(r"[^-+()0]+")
_IS_NEGATIVE = {"0": False, "+0": False, "0+": False, "-0": True, "0-": True, "(0)": True}

# ISO 4217, with some that have been withdrawn.
_CODES = """
    AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN BZD CAD CDF CHF CLP
    CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ GYD HKD HNL HRK HTG HUF
    IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK
    MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR
    SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SVC SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD UYU UZS VES
    VND VUV WST XAF XCD XCG XOF XPF YER ZAR ZMW ZWG
"""
# Listed one by one, since the `M` of `5 M€` is no country.
_ABBREVIATIONS = """
    A$ AU$ $AU AR$ C$ CA$ $CA CAN$ CL$ COL$ HK$ MX$ NT$ NZ$ R$ RD$ S$ SG$ CN¥ JP¥ E£ RMB
    kr Kr zł Kč Ft Fr SFr lei TL Rs Rp RM R S/ KSh Ksh грн лв \u0440\u0443\u0431 円 元 원 đ
"""
_SAME = {"$": "USD", "US$": "USD", "$US": "USD", "U$S": "USD", "€": "EUR", "£": "GBP", "₹": "INR"}
# Where these are written first, the decimal mark is a point.
_WITH_POINT = re.compile(r"[-+( ]*(?:(?:US|AU?|CA?|HK|NZ|SG?)?\$|[£¥₹]|USD|GBP|INR|JPY|CNY)[-+( ]*\d+,")


class Amount(NamedTuple):
    digits: str  # with their separators, and with a minus if it is negative
    currency: str  # the same for its usual spellings, or "" for none
    is_bare: bool  # it has nothing around it but a leading sign


@lru_cache(16)  # a cell is asked for its currency and then for its readings
def split_amount(text: str) -> Amount | None:
    """Takes apart what may be a number. The digits are not checked."""
    plain = text if text.isascii() else text.translate(_LOOKALIKES)
    if not (found := _AMOUNT.fullmatch(plain)):
        # A spreadsheet's accounting format shows zero as the currency and a dash.
        around = _around(plain.replace("-", "0").replace(" ", "")) if len(plain) < 20 else None
        return Amount("0", around[1], False) if around and around[1] else None
    before, digits, no_cents, after = found.groups("")
    if digits[0] == "." and (before[-1:].isalpha() or before.endswith("/")):  # Rs.500
        before, digits = before + ".", digits[1:]
    if not (around := _around(f"{before}0{after}".replace(" ", ""))):
        return None
    return Amount("-" * around[0] + digits, around[1], before in ("", "+", "-") and not (no_cents or after))


def groups_with_comma(text: str) -> bool:
    """Returns whether an amount's currency shows that its comma is no decimal mark, as in `$1,234`."""
    return bool(_WITH_POINT.match(text.translate(_LOOKALIKES)))


def why_not_a_number(text: str) -> str:
    if re.search(r"(?<![a-z])[cd]r(?![a-z])", text, re.IGNORECASE) and re.search(r"\d", text):
        return (
            f"{quoted(text)} is a credit or a debit, whose sign depends on the account. Write it with a sign instead."
        )
    return (
        f"{quoted(text)} is not a number. Write one like 1234.5, (7.25) or $1,234.50, "
        "with at most one sign and one currency, and no other unit."
    )


@lru_cache(256)
def _around(pattern: str) -> tuple[bool, str] | None:
    """Reads an amount that has a 0 in place of its digits. Returns whether it is negative, and its currency."""
    words, is_negative = _WORD.findall(pattern), _IS_NEGATIVE.get(_WORD.sub("", pattern))
    if is_negative is None or len(words) > 1:
        return None
    currency = _currency(words[0]) if words else ""
    return None if currency is None else (is_negative, currency)


def _currency(word: str) -> str | None:
    if word in _SAME:
        return _SAME[word]
    if word.upper() in _CODES.split():
        return word.upper()
    is_symbol = len(word) == 1 and unicodedata.category(word) == "Sc" and word not in "¢\uffe0"  # a cent is a hundredth
    return word.removesuffix(".") if is_symbol or word.removesuffix(".") in _ABBREVIATIONS.split() else None
