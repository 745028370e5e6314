"""What a number measures: per cent, time, a currency, or a word such as kg. A plain number has the unit ""."""

import re

PERCENT, TIME = "%", "h:mm:ss"
MILLIONS = "k or m"  # of plain numbers that are written as 170k and 2.5m

# Each sign, and the currencies that it may stand for.
_SIGNS = (
    "$ USD AUD CAD SGD HKD NZD TWD MXN, US$ USD, A$ AUD, C$ CAD, S$ SGD, HK$ HKD, NZ$ NZD, NT$ TWD, R$ BRL, € EUR, "
    "£ GBP, ¥ CNY JPY, ￥ CNY JPY, 元 CNY, RMB CNY, 円 JPY, ₹ INR, Rs. INR, Rs INR, ₩ KRW, ₽ RUB, Fr. CHF, "
    "kr SEK NOK DKK, zł PLN, Kč CZK, ₺ TRY, ₪ ILS, ₱ PHP, ฿ THB, ₫ VND, ₦ NGN"
)
CURRENCIES = {sign: set(codes) for sign, *codes in map(str.split, _SIGNS.split(", "))}
CURRENCIES |= {code: {code} for codes in CURRENCIES.values() for code in sorted(codes)}
CURRENCY = "|".join(map(re.escape, CURRENCIES))
SHORTENED = {*CURRENCIES, MILLIONS}  # the units under which 5m is five million

_SHORT_FACTORS = {"k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9}
_MONEY_FACTORS = _SHORT_FACTORS | {"m": 1e6, "MM": 1e6, "b": 1e9, "T": 1e12}
_FACTORS = {"thousand": 1e3, "million": 1e6, "mn": 1e6, "mio": 1e6, "billion": 1e9, "bn": 1e9, "mrd": 1e9}
_FACTORS |= {"trillion": 1e12, "lakh": 1e5, "crore": 1e7, "万": 1e4, "亿": 1e8}


def factor(word: str, *, spaced: bool, shortened: bool) -> float | None:
    """What a word after a number multiplies it by. Unless it is SHORTENED, 5m is metres and 300 K kelvins."""
    letters = _MONEY_FACTORS if shortened else {} if spaced else _SHORT_FACTORS
    return letters.get(word) or _FACTORS.get(word.lower())


def same_unit(first: str, second: str) -> bool:
    if first in CURRENCIES and second in CURRENCIES:
        return bool(CURRENCIES[first] & CURRENCIES[second])
    return singular(first) == singular(second)


def singular(unit: str) -> str:
    return unit.removesuffix("s") if len(unit) > 2 else unit


def described(unit: str) -> str:
    return {"": "plain numbers", PERCENT: "percentages", TIME: "times"}.get(unit, f"amounts in {unit}")
