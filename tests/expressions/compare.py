"""When a value of viewstream's is the one that PostgreSQL gives."""

import base64
import math
import re
from decimal import ROUND_HALF_UP, Context, Decimal

from viewstream import Number, Value

ULPS = 4
RELATIVE_ERROR = Decimal("1e-15")
# A decimal with this many places may be a rounded quotient.
ROUNDED_PLACES = 16
WIDE = Context(prec=200_000, rounding=ROUND_HALF_UP)
OUTSIDE_THE_YEARS = re.compile(r"^\d{5}| BC$|infinity")


def can_be_held(theirs: Value, their_type: str) -> bool:
    """Whether any column of viewstream's could have this value. If not, an error is the right answer."""
    if their_type.startswith(("date", "timestamp")):
        return not OUTSIDE_THE_YEARS.search(str(theirs))
    if their_type == "numeric" and theirs is not None:
        return isinstance(theirs, Number) and Decimal(theirs.text).adjusted() < 38
    return True


def is_same(ours: Value, theirs: Value, their_type: str, is_approximate: bool, is_our_double: bool) -> bool:
    if ours is None or theirs is None:
        return ours is theirs
    if isinstance(ours, list) and isinstance(theirs, list):
        element_type = their_type.removesuffix("[]")
        return len(ours) == len(theirs) and all(
            is_same(our, their, element_type, is_approximate, is_our_double) for our, their in zip(ours, theirs)
        )
    if isinstance(ours, Number) and isinstance(theirs, Number):
        if their_type == "double precision":
            our, their = float(ours.text), float(theirs.text)
            return abs(our - their) <= (ULPS * math.ulp(their) if is_approximate else 0)
        if their_type == "numeric":
            return is_same_numeric(Decimal(ours.text), Decimal(theirs.text), is_our_double)
        return Decimal(ours.text) == Decimal(theirs.text)
    if isinstance(ours, str) and isinstance(theirs, str):
        if their_type == "bytea":
            return ours == base64.b64encode(bytes.fromhex(theirs[2:])).decode()
        if their_type.startswith("time"):
            return plain_time(ours) == plain_time(theirs)
    return ours == theirs


def is_same_numeric(ours: Decimal, theirs: Decimal, is_our_double: bool) -> bool:
    if is_our_double:
        # PostgreSQL 15 rounds a small power to 16 places, which leaves it fewer digits than a double has.
        rounding = Decimal("0.5").scaleb(-places(theirs)) if places(theirs) >= ROUNDED_PLACES else 0
        return float(ours) == float(theirs) or abs(ours - theirs) <= abs(theirs) * RELATIVE_ERROR + rounding
    if places(ours) >= ROUNDED_PLACES:
        return ours == theirs.quantize(ours, context=WIDE)
    return ours == theirs


def places(number: Decimal) -> int:
    return -int(number.as_tuple().exponent)


def plain_time(text: str) -> str:
    text = text.removesuffix("Z").removesuffix("+00:00")
    return text.rstrip("0").removesuffix(".") if "." in text else text
