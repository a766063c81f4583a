"""The currencies and the percent sign that may stand beside a number."""

# ruff: noqa: RUF001

import re

# Each unit's spellings, in any case. The first is the one that datasets and models store.
_SPELLINGS = (
    "$ USD US$ dollars dollar, € EUR euros euro, £ GBP, ¥ JPY 円, ₩ KRW 원, ₹ INR Rs, ₺"
    " TRY TL, ₽ RUB руб р, RM MYR, ₱ PHP, ฿ THB, ₫ VND đ, ₦ NGN, ₴ UAH грн, ₪ ILS, "
    "CHF Fr, KES KSh, IDR Rp, BDT Tk, BGN лв, PEN S/, HUF Ft, RON lei, %, 万円, 万元, 만원,"
    " 元, R$, A$, C$, S$, HK$, NZ$, kr, zł, Kč, CAD, AUD, PLN, CNY, RMB, BRL, MXN, "
    "ZAR, SEK, NOK, DKK, CZK, SGD, HKD, NZD, AED, SAR, COP, CLP, ARS, EGP, PKR, LKR, "
    "GHS, UGX, TZS, KZT, TWD"
)
SAME_UNIT = {
    spelling.lower(): spellings.split()[0]
    for spellings in _SPELLINGS.split(", ")
    for spelling in spellings.split()
} | {"r": "ZAR"}
"""From a spelling in lower case to the unit."""

_WITH_A_STOP = ("kr", "rs", "rp", "fr", "tk", "ksh", "руб", "р", "грн", "лв")
_PATTERNS = (
    # Without its space, an amount in rand would be a code such as R12.
    "R " if spelling == "r" else re.escape(spelling) + r"\.?" * (spelling in _WITH_A_STOP)
    for spelling in sorted(SAME_UNIT, key=len, reverse=True)
)
UNITS = f"(?i:{'|'.join(_PATTERNS)})"
