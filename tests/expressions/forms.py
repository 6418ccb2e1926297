"""The forms that expressions are made of, by precedence. `grammar.read_forms` has the notation.

An argument is one of `grammar.TYPES`, one of `UNIONS`, or a kind of literal from `values.py`. Besides:

- `approx` is a number whose last digits may differ. It goes only into forms that do not magnify that.
- `power` is such a number that goes into no form, since PostgreSQL may keep only 16 places of it.
- `fixed` is a numeric with the same scale in every row, which can pass through a column unchanged.
- `few` is a small integer, for lengths and exponents.

No form turns a timestamp into text but `to_char`, and only `zoned_text` has offsets.
A few forms wrap a call, to leave out one of the differences that docs/expressions.md lists, such as the sign of a stored zero.
"""

from grammar import Level, read_forms

UNIONS = {
    "integer": ["int", "big", "few"],
    "exact": ["int", "big", "num", "num"],
    "number": ["int", "big", "num", "float"],
    "instant": ["ts", "ts", "local", "date"],
    "stamp": ["ts", "local"],
    "array": ["ints", "texts"],
    "printable": ["int", "big", "num", "float", "text", "text", "bool", "date", "time", "interval", "bytes", "ints"],
}

OPERATORS = {
    Level.OR: "bool: {bool} OR {bool}",
    Level.AND: "bool: {bool} AND {bool}",
    Level.NOT: "bool: NOT {bool}",
    Level.IS: """
        bool: {T} IS {;NOT }NULL
        bool: {bool} IS {;NOT }{TRUE;FALSE;UNKNOWN}
        bool: {T} IS {;NOT }DISTINCT FROM {T}
        bool: {number} IS {;NOT }DISTINCT FROM {number}
        bool: ({int}, {text}) IS {;NOT }NULL
        bool: ({few}, {bool}) IS {;NOT }DISTINCT FROM ({few}, {bool})
    """,
    Level.COMPARISON: """
        bool: {T} {=;<>;<;<=;>;>=} {T}
        bool: {number} {=;<>;!=;<;<=;>;>=} {number}
        bool: {instant} {=;<>;<;<=;>;>=} {instant}
        bool: {;ROW}({few}, {number}) {=;<>;<;<=;>;>=} ({few}, {number})
        bool: {integer} {=;<>;<;>=} {ANY;ALL}({ints})
        bool: {text} {=;<>;<;>=} {ANY;ALL}({texts})
        bool: {number} {=;<>;>} {ANY;ALL}(ARRAY[{number}, {number}])
        bool: ({instant}, {instant}) OVERLAPS ({instant}, {instant})
        bool: ({stamp}, {interval}) OVERLAPS ({stamp}, {interval})
        bool: ({time}, {time}) OVERLAPS ({time}, {time})
    """,
    Level.LIKE: """
        bool: {T} {;NOT }BETWEEN {;SYMMETRIC }{T} AND {T}
        bool: {number} {;NOT }BETWEEN {;SYMMETRIC }{number} AND {number}
        bool: {instant} {;NOT }BETWEEN {instant} AND {instant}
        bool: {T} {;NOT }IN ({T}, {T})
        bool: {number} {;NOT }IN ({number}, {number}, {number}, {number})
        bool: ({few}, {bool}) {;NOT }IN (({few}, {bool}), ({few}, {bool}))
        bool: {text} {;NOT }{LIKE;ILIKE} {like}{; ESCAPE '!'; ESCAPE ''}
        bool: {text} {LIKE;ILIKE} {text}
        bool: {text} {;NOT }SIMILAR TO {similar}{; ESCAPE '!'}
    """,
    Level.OTHER: """
        int: {int} {&;|;#} {int}
        big: {big} {&;|;#} {integer}
        int: {int} {<<;>>} {few}
        big: {big} {<<;>>} {int}
        int: ~ {int}
        big: ~ {big}
        text: {text} || {text}
        text: {text} || {printable}
        text: {printable} || {text}
        bytes: {bytes} || {bytes}
        ints: {ints} || {ints}
        ints: {ints} || {int}
        ints: {int} || {ints}
        texts: {texts} || {texts}
        texts: {texts} || {text}
        bool: {text} {~;~*;!~;!~*} {regex}
        bool: {ints} {@>;<@;&&} {ints}
        bool: {texts} {@>;<@;&&} {texts}
        json: {json} -> {key}
        json: {json} || {json}
        json: {json} -> {few}
        text: {json} ->> {key}
        text: {json} ->> {few}
        json: {json} {#>;#-} {steps}
        text: {json} #>> {steps}
        bool: {json} {@>;<@} {json}
        bool: {json} ? {key}
        bool: {json} {?|;?&} {steps}
    """,
    Level.SUM: """
        int: {int} {+;-} {int}
        big: {big} {+;-} {integer}
        big: {int} {+;-} {big}
        num: {num} {+;-} {exact}
        num: {integer} {+;-} {num}
        fixed: {fixed} {+;-} {fixed}
        float: {float} {+;-} {number}
        float: {exact} {+;-} {float}
        date: {date} {+;-} {few}
        date: {few} + {date}
        int: {date} - {date}
        local: {date} {+;-} {interval}
        local: {date} + {time}
        local: {local} {+;-} {interval}
        ts: {ts} {+;-} {interval}
        ts: {interval} + {ts}
        time: {time} {+;-} {interval}
        interval: {stamp} - {instant}
        interval: {time} - {time}
        interval: {interval} {+;-} {interval}
        json: {json} - {key}
        json: {json} - {few}
    """,
    Level.PRODUCT: """
        int: {int} {*;/;%} {int}
        few: {int} % 7
        big: {big} {*;/;%} {integer}
        big: {int} {*;/;%} {big}
        num: {num} {*;/;%} {exact}
        num: {integer} {*;/;%} {num}
        float: {float} {*;/} {number}
        float: {exact} {*;/} {float}
        approx: {approx} {*;/} {few}
        interval: {interval} {*;/} {factor}
        interval: {factor} * {interval}
    """,
    Level.POWER: """
        power: {number} ^ {factor}
        float: {few} ^ {few}
    """,
    Level.ZONE: """
        local: {ts} AT TIME ZONE {zone}
        ts: {local} AT TIME ZONE {zone}
        local: {date} AT TIME ZONE {zone}
    """,
    Level.SIGN: """
        int: {-;+} {int}
        big: - {big}
        num: {-;+} {num}
        float: - {float}
        approx: - {approx}
        interval: - {interval}
    """,
}

# Each is written both with `::` and with CAST.
CASTS = """
    int: {number}::int
    int: {number}::smallint::int
    int: {number_text}::int
    int: {number_text}::smallint::int
    int: {bool}::int
    big: {number}::bigint
    big: {number_text}::bigint
    num: {number}::{numeric;numeric(10,2);numeric(5);numeric(20,6);numeric(38,10)}
    num: {number_text}::{numeric;numeric(10,2);numeric(5)}
    fixed: {number}::{numeric(12,3);numeric(24,1)}
    float: {number}::float8
    float: {number_text}::{float8;double precision}
    text: {printable}::{text;varchar;varchar(3)}
    text: {texts}::text
    bool: {int}::boolean
    bool: {bool_text}::boolean
    bytes: {text}::bytea
    bytes: {bytes_text}::bytea
    date: {instant}::date
    date: {date_text}::date
    time: {stamp}::{time;time(0);time(3)}
    time: {time}::{time(0);time(2)}
    time: {time_text}::{time;time(1)}
    time: {interval}::time
    local: {instant}::{timestamp;timestamp(0);timestamp(3)}
    local: {date_text}::{timestamp;timestamp(1)}
    ts: {instant}::{timestamptz;timestamptz(2);timestamp with time zone}
    ts: {date_text}::timestamptz
    ts: {zoned_text}::timestamptz
    interval: {interval_text}::interval
    interval: {time}::interval
    ints: {ints}::{int[];bigint[]}
    ints: {ints}::smallint[]::int[]
    ints: {texts}::int[]
    ints: {ints_text}::int[]
    ints: ARRAY[{number}, {number}]::int[]
    texts: {array}::{text[];varchar(2)[]}
    texts: {texts_text}::text[]
    json: {json_text}::jsonb
    text: {json}::text
    int: {json}::int
    num: {json}::numeric
    float: {json}::float8
    bool: {json}::boolean
"""

CHOICES = """
    T: CASE WHEN {bool} THEN {T} END
    T: CASE WHEN {bool} THEN {T} ELSE {T} END
    T: CASE {few} WHEN {few} THEN {T} WHEN {number} THEN {T} ELSE {T} END
    int: CASE {T} WHEN {T} THEN {int} ELSE {int} END
    num: CASE WHEN {bool} THEN {exact} WHEN {bool} THEN {num} ELSE {exact} END
    float: CASE WHEN {bool} THEN {exact} ELSE {float} END
    ts: CASE WHEN {bool} THEN {instant} ELSE {ts} END
    T: {coalesce;nullif;greatest;least}({T}, {T})
    num: {coalesce;nullif;greatest;least}({exact}, {num})
    num: {coalesce;greatest;least}({num}, {exact}, {exact})
    float: {coalesce;nullif;greatest;least}({number}, {float})
    ts: {coalesce;greatest;least}({instant}, {ts})
    int: {num_nulls;num_nonnulls}({printable}, {instant}, {text})
"""

NUMBERS = """
    int: abs({int})
    big: abs({big})
    num: {abs;sign;ceil;ceiling;floor;round;trunc;trim_scale}({num})
    float: {abs;sign;ceil;ceiling;floor;round;trunc}({float})
    float: {sign;ceil;floor;round;trunc}({integer})
    num: {round;trunc}({exact}, {few})
    fixed: {round;trunc}({num}, {0;2})
    int: {mod;gcd;lcm}({int}, {int})
    big: {mod;gcd;lcm}({big}, {integer})
    num: {mod;div;gcd;lcm}({num}, {exact})
    num: div({integer}, {integer})
    num: factorial({few})
    int: scale({exact})
    int: width_bucket({number}, {number}, {number}, {few})
    float: pi()
    float: {degrees;radians}({number})
    approx: {sqrt;cbrt;exp;ln;log;log10}({number})
    power: {power;pow}({number}, {factor})
    approx: log({exact}, {exact})
    approx: {sin;cos;tan;cot;asin;acos;atan;sinh;cosh;tanh;asinh;acosh;atanh}({number})
    approx: atan2({number}, {number})
    approx: abs({approx})
"""

TEXT = """
    int: {length;char_length;character_length;octet_length;bit_length;ascii}({text})
    int: {length;octet_length;bit_length}({bytes})
    text: {lower;upper}(translate({text}, 'ßİΣ', ''))
    text: {initcap;trim;btrim;ltrim;rtrim;reverse;md5}({text})
    text: {btrim;ltrim;rtrim}({text}, {piece})
    text: trim({BOTH;LEADING;TRAILING} {piece} FROM {text})
    text: trim({BOTH;LEADING;TRAILING} FROM {text})
    text: {lpad;rpad;left;right;substr;substring;repeat}({text}, {few})
    text: {left;substr}({text}, {int})
    text: right({text}, greatest({int}, -2147483647))
    text: {lpad;rpad}({text}, {few}, {piece})
    text: {substr;substring}({text}, {few}, {few})
    text: substring({text} {FROM;FOR} {few})
    text: substring({text} FROM {few} FOR {few})
    text: substring({text} FROM {regex})
    text: substring({text} FROM {'%#"_#"';'#"a%#"_%';'%o%'} FOR '#')
    bytes: {substr;substring}({bytes}, {few}, {few})
    text: split_part({text}, {piece}, {few})
    int: strpos({text}, {piece})
    int: position({piece} IN {text})
    text: overlay({text} PLACING {piece} FROM {few})
    text: overlay({text} PLACING {piece} FROM {few} FOR {few})
    bool: starts_with({text}, {piece})
    text: concat({printable}, {printable})
    text: concat_ws({piece}, {printable}, {printable}, {text})
    text: format({format}, {printable}, {printable})
    text: {replace;translate}({text}, {piece}, {piece})
    text: chr({int})
    text: to_hex({integer})
    text: md5({bytes})
    bytes: {sha224;sha256;sha384;sha512}({bytes})
    text: encode({bytes}, {'hex';'base64';'escape'})
    bytes: decode({encoded}, {'hex';'base64';'escape'})
    text: convert_from({bytes}, 'UTF8')
    bytes: convert_to({text}, 'UTF8')
    bool: regexp_like({text}, {regex})
    bool: regexp_like({text}, {regex}, {flags})
    texts: {regexp_match;regexp_split_to_array}({text}, {regex})
    texts: {regexp_match;regexp_split_to_array}({text}, {regex}, {flags})
    text: regexp_replace({text}, {regex}, {replacement}{;, 'g';, 'gi'})
    text: regexp_replace({text}, {regex}, {replacement}, {flags})
    text: regexp_replace({text}, {regex}, {replacement}, {few}{;, 0;, 2})
    int: {regexp_count;regexp_instr}({text}, {regex})
    int: {regexp_count;regexp_instr}({text}, {regex}, {few})
    int: regexp_count({text}, {regex}, {few}, {flags})
    int: regexp_instr({text}, {regex}, {1;2}, {1;2}, {0;1}, {flags}{;, 1})
    text: regexp_substr({text}, {regex})
    text: regexp_substr({text}, {regex}, {few}{;, 2})
    text: regexp_substr({text}, {regex}, 1, {1;2}, {flags}{;, 1})
"""

TIME = """
    local: timezone({zone}, {ts})
    ts: timezone({zone}, {local})
    ts: date_trunc({unit}, {ts})
    ts: date_trunc({unit}, {date})
    date: nullif(({date})::date, {stamp})
    local: date_trunc({unit}, {local})
    interval: date_trunc({unit}, {interval})
    ts: date_trunc({unit}, {instant}, {zone})
    ts: date_bin({stride}, {ts}, {instant})
    local: date_bin({stride}, {local}, {local})
    float: date_part('{field}', {instant})
    float: date_part('{time_field}', {time})
    float: date_part('{field}', {interval})
    num: extract({field} FROM {instant})
    num: extract({time_field} FROM {time})
    num: extract({field} FROM {interval})
    interval: age({instant}, {instant})
    interval: {justify_days;justify_hours;justify_interval}({interval})
    date: make_date({year}, {few}, {few})
    time: make_time({few}, {few}, {factor})
    local: make_timestamp({year}, {few}, {few}, {few}, 30, {factor})
    ts: make_timestamptz({year}, {few}, {few}, {few}, 30, {factor})
    ts: make_timestamptz({year}, {3;11}, {few}, {1;2}, 30, 0, {zone})
    interval: make_interval({few}, {few})
    interval: make_interval({few}, {few}, {few}, {few}, {few}, {few}, {factor})
    interval: make_interval({years;months;weeks;days;hours;mins} => {few})
    interval: make_interval(secs => {factor}, days => {few})
    text: to_char({instant}, {date_pattern})
    text: to_char({time}, {time_pattern})
    text: to_char({interval}, {time_pattern})
    text: to_char({number}, {number_pattern})
    date: to_date({text_and_pattern})
    date: to_date({date_text}, 'YYYY-MM-DD')
    ts: to_timestamp({text_and_pattern})
    ts: to_timestamp({date_text}, 'YYYY-MM-DD HH24:MI:SS')
    ts: to_timestamp({number})
"""

ARRAYS = """
    ints: ARRAY[{int}]
    ints: ARRAY[{int}, {few}, {int}]
    texts: ARRAY[{text}, {piece}]
    T: (ARRAY[{T}, {T}])[{1;2}]
    num: trim_scale((ARRAY[{fixed}, {fixed}])[{1;2}])
    int: {ints}[{few}]
    text: {texts}[{few}]
    ints: {ints}[{few}:{few}]
    ints: {ints}[{:2;2:}]
    texts: {texts}[{few}:{few}]
    int: cardinality({array})
    int: {array_length;array_lower;array_upper}({array}, {1;2})
    int: array_position({ints}, {few})
    int: array_position({ints}, {few}, {few})
    int: array_position({texts}, {piece})
    ints: {array_positions;array_append;array_remove}({ints}, {few})
    ints: array_positions({texts}, {piece})
    texts: {array_append;array_remove}({texts}, {piece})
    ints: array_prepend({int}, {ints})
    texts: array_prepend({text}, {texts})
    ints: array_cat({ints}, {ints})
    texts: array_cat({texts}, {texts})
    ints: array_replace({ints}, {few}, {int})
    texts: array_replace({texts}, {piece}, {text})
    text: array_to_string({array}, {piece})
    text: array_to_string({array}, {piece}, {piece})
    texts: string_to_array({text}, {piece})
    texts: string_to_array({text}, {piece}, {piece})
"""

JSON = """
    text: jsonb_typeof({json})
    int: jsonb_array_length({json})
    json: jsonb_extract_path({json}, {key}, {key})
    text: jsonb_extract_path_text({json}, {key})
    json: jsonb_strip_nulls({json})
    json: jsonb_set({json}, {steps}, {json}{;, false})
    json: {jsonb_path_query_first;jsonb_path_query_array}({json}, {json_path})
    bool: jsonb_path_exists({json}, {json_path})
    json: to_jsonb({printable})
    json: jsonb_build_array({printable}, {json}, {texts})
    json: jsonb_build_object({piece}, {printable}, {key}, {json})
    json: ({json})[{key}]
    json: ({json})[{few}]
"""

# Sums of doubles are left out, since PostgreSQL's depend on the order.
AGGREGATES = read_forms(
    Level.CALL,
    """
    big: count(*)
    big: count({;DISTINCT }{number})
    big: sum({int})
    num: sum({big})
    num: {sum;min;max}({fixed})
    num: {round;floor;ceil}(avg({int}))::numeric
    interval: {sum;avg}({interval})
    interval: justify_interval({min;max}({interval}))
    num: round(avg({int}), 2)
    int: {min;max}({int})
    float: ({min;max}({float}) + 0)
    text: {min;max}({text})
    date: {min;max}({date})
    time: {min;max}({time})
    ts: {min;max}({ts})
    local: {min;max}({local})
    local: {min;max}(({ts}) AT TIME ZONE ({zone}))
    bool: {bool_and;bool_or}({bool})
    """,
    is_aggregate=True,
)

CAST_CALLS = "\n".join(
    " AS ".join(line.replace(": ", ": CAST(", 1).rsplit("::", 1)) + ")" for line in CASTS.strip().splitlines()
)
TABLES = [
    *OPERATORS.items(),
    (Level.CAST, CASTS),
    *((Level.CALL, table) for table in (CAST_CALLS, CHOICES, NUMBERS, TEXT, TIME, ARRAYS, JSON)),
]
# PostgreSQL has no arrays of arrays, and ours have one scale.
ABSENT_ARRAYS = ("(ARRAY[{ints}", "(ARRAY[{texts}", "(ARRAY[{num}")
SCALARS = [
    form for level, table in TABLES for form in read_forms(level, table) if not form.template.startswith(ABSENT_ARRAYS)
]
